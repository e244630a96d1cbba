import numpy as np
import polars as pl
import pytest
from community_data import FAMILIES, answered, make_communities
from review_data import decide
from scipy import stats

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.assessment.contrasts.ratios import Ratios, discovery_level, scatter_of_counts
from taxasieve.counting.estimators.interval import Interval
from taxasieve.store.results import open_results

MEANS = np.array([50, 30, 15, 10, 5, 5, 2, 1])
SIDES = pl.DataFrame({"sample": [f"s{n}" for n in range(10)], "when": ["old"] * 5 + ["new"] * 5})


def counts(change=1):
    means = np.tile(MEANS, (10, 1))
    means[5:, 2] *= change
    return np.random.default_rng(0).poisson(means)


def contrast(folder, samples=SIDES, **options):
    table = taxasieve.contrast(
        folder / "out", folder / "c.csv", samples=samples, by="when", overwrite=True, **options
    )
    return table.rows_by_key("label", named=True, unique=True)


def changed(rows):
    found = {name for name, row in rows.items() if row["verdict"] in ("higher", "lower")}
    return {name for name in found if rows[name]["kind"] == "taxon"}


def test_the_command_finds_the_one_taxon_that_tripled(tmp_path, cli):
    make_communities(tmp_path / "out", true := counts(3))
    SIDES.write_csv(sides := tmp_path / "sides.csv")
    done = cli(
        "contrast", tmp_path / "out", "--samples", sides, "--by", "When", "-o", tmp_path / "c.csv"
    )
    table = pl.read_csv(tmp_path / "c.csv")
    assert table.columns[:7] == ["label", "first", "second", "ratio", "low", "high", "verdict"]
    rows = table.rows_by_key("label", named=True, unique=True)
    assert changed(rows) == {"Leuctridae"} and "Higher: 'Leuctridae'" in done.stdout
    own = rows["Leuctridae"]
    assert (own["first"], own["second"]) == pytest.approx(
        true[:, 2].reshape(2, 5).mean(1), rel=0.15
    )
    assert own["low"] < 3 < own["high"] and rows["Baetidae"]["verdict"] == "about the same"
    assert contrast(tmp_path, first="NEW")["Leuctridae"]["verdict"] == "lower"


def test_a_name_of_no_known_family_is_not_blamed_on_the_model(tmp_path):
    truth = make_communities(tmp_path / "out", [[20, 20, 10]] * 10)
    later = {*list(truth)[250:]}
    finer = {k: "Leuctra nigra" for k, v in truth.items() if k in later and v == "Leuctridae"}
    decide(open_results(tmp_path / "out"), truth | finer)
    row = contrast(tmp_path)["bmwp"]
    assert (row["verdict"], row["checks"]) == ("cannot tell", None) and "--taxonomy" in row[
        "reason"
    ]


def test_more_water_or_a_smaller_fraction_is_no_change(tmp_path):
    true = counts()
    true[5:] *= 3
    truth = make_communities(tmp_path / "out", true)
    decide(open_results(tmp_path / "out"), truth)
    more = pl.Series([1.0] * 5 + [3.0] * 5)
    assert len(changed(contrast(tmp_path))) >= 4
    rows = contrast(tmp_path, SIDES.with_columns(volume_ml=more))
    assert not changed(rows) and rows["Baetidae"]["unit"] == "per_ml"
    assert rows["Baetidae"]["second"] == pytest.approx(true[5:, 0].mean() / 3, 1e-4)
    assert "--rarefy" in rows["richness"]["reason"]
    assert not changed(contrast(tmp_path, SIDES.with_columns(fraction=more / 3)))


def test_a_rank_is_compared_as_a_whole(tmp_path):
    make_communities(tmp_path / "out", counts(4))
    taxonomy = pl.DataFrame({"label": FAMILIES, "order": ["A", "A", "B", *"C" * 9]})
    rows = contrast(tmp_path, rank="order", taxonomy=taxonomy)
    assert list(rows) == ["A", "B", "C"] and changed(rows) == {"B"}


def test_a_taxon_that_the_first_side_lacks_has_no_ratio_and_no_upper_limit(tmp_path):
    true = counts()
    true[:5, 2] = 0
    make_communities(tmp_path / "out", true)
    row = contrast(tmp_path)["Leuctridae"]
    assert (row["first"], row["ratio"], row["high"]) == (0, None, None) and row["low"] > 1


def test_one_patch_is_no_change(tmp_path):
    (true := counts())[7, 2] = 300
    make_communities(tmp_path / "out", true)
    assert contrast(tmp_path)["Leuctridae"]["verdict"] == "cannot tell"


def test_drift_that_looks_like_a_change_is_not_believed_until_checks_decide(tmp_path):
    def drifted(number, rows):
        """In the new samples, the images are larger and half of one taxon passes for another."""
        if number < 5:
            return rows
        chances = rows["probabilities"].to_numpy().copy()
        mistaken = (chances.argmax(1) == 0) & (np.arange(len(rows)) % 2 == 0)
        chances[mistaken] = 0.005
        chances[mistaken, 0], chances[mistaken, 2] = 0.15, 0.8
        return rows.with_columns(
            probabilities=pl.Series(chances),
            prediction=pl.when(pl.Series(mistaken))
            .then(pl.lit("Leuctridae"))
            .otherwise("prediction"),
            width=2 * pl.col("width"),
        )

    truth = make_communities(out := tmp_path / "out", counts(), edit=drifted)
    row = contrast(tmp_path)["Leuctridae"]
    assert row["ratio"] > 2 and row["verdict"] == "cannot tell" and "drift" in row["reason"]
    assert 100 <= row["checks"] <= len(truth)
    drawn = taxasieve.audit(out, tmp_path / "a.csv", draw=300, seed=0)
    taxasieve.audit(out, answers=answered(drawn, truth))
    rows = contrast(tmp_path)
    assert not changed(rows) and rows["Leuctridae"]["ratio"] < 1.6


def test_sides_must_be_clear(tmp_path, caplog):
    make_communities(tmp_path / "out", counts()[:3])
    three = SIDES.head(3).with_columns(when=pl.Series(["a", "b", "c"]))
    for samples, options, message in (
        (three, {}, "--first and --second"),
        (three, {"first": "a", "second": "x"}, "No sample has 'x'"),
        (three, {"first": "a", "second": "A"}, "--first and --second"),
        (SIDES.head(3), {}, "It needs two"),
        (three.rename({"when": "site"}), {}, "no column 'when'"),
    ):
        with pytest.raises(TaxasieveError, match=message):
            contrast(tmp_path, samples, **options)
    assert "replicate" in contrast(tmp_path, three, first="c", second="a")["shannon"]["reason"]
    assert "Each side is one sample" in caplog.text


def test_the_level_is_that_of_benjamini_and_hochberg():
    p_values = np.random.default_rng(0).beta(0.2, 1, 50)
    found = p_values <= discovery_level(np.r_[p_values, np.nan])
    assert found.any() and (found == (stats.false_discovery_control(p_values) <= 0.05)).all()


def test_errors_that_both_sides_share_cancel():
    side = Interval(*np.log([[100], [50], [200]]))
    for shared, factor in ((0, 2 ** (2**0.5)), (1, 1)):
        ratios = Ratios.of((side, side), np.array([1e-12]), np.inf, np.array([shared]))
        assert np.exp(ratios.limits())[:, 0] == pytest.approx([1 / factor, factor], 1e-3)


@pytest.mark.parametrize("patchy", [0.1, 0.5, 1.0])
def test_the_interval_holds_for_patchy_counts(patchy):
    rng = np.random.default_rng(0)
    drawn = list(rng.poisson(20 * rng.gamma(patchy**-2, patchy**2, (2, 4, 3000))))
    sides = [Interval(*[np.log(each.sum(0) + 0.5)] * 3) for each in drawn]
    ratios = Ratios.of(sides, *scatter_of_counts(drawn, drawn, [np.ones(4)] * 2), 0)
    low, high = ratios.limits()
    assert 0.94 < np.mean((low < 0) & (high > 0)) < 0.995
