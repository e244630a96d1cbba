"""Indices, draws and checks of classified samples, whose true counts are known."""

import numpy as np
import polars as pl
import pytest
from community_data import FAMILIES, answered, make_communities, uneven
from review_data import decide, make_results
from scipy.stats import entropy

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.reviewing.session import Session
from taxasieve.store.results import VALIDATION, open_results
from taxasieve.store.review.asked import save_asked
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions

COUNTS = uneven(20)
LIMITS = pl.DataFrame({"index": "aspt", "class": ["poor", "good"], "from": [0, 6]})


@pytest.fixture
def truth(tmp_path):
    return make_communities(tmp_path / "out", COUNTS)


def assess(folder, **options):
    return taxasieve.assess(folder / "out", folder / "i.csv", overwrite=True, **options)


def follow(folder, truth, **options):
    """Answer until nothing is left to ask, and return what was asked."""
    asked = []
    while (
        table := taxasieve.ask(folder / "out", folder / "q.csv", overwrite=True, **options)
    ).height:
        taxasieve.audit(folder / "out", answers=answered(table, truth))
        asked += table["id"].to_list()
    assert len(asked) == len(set(asked))
    return asked


def test_intervals_hold_and_estimates_beat_the_raw_counts(truth, tmp_path):
    table, raw = assess(tmp_path), taxasieve.Results.open(tmp_path / "out").counts()
    table = table.sort(pl.col("sample").str.slice(1).cast(int), maintain_order=True)
    raw = raw.sort(pl.col("sample").str.slice(1).cast(int), maintain_order=True)
    raw = raw["count"].to_numpy().reshape(COUNTS.shape)
    for name, index in (
        ("richness", lambda x: (x > 0).sum(1)),
        ("shannon", lambda x: entropy(x.T)),
    ):
        estimate, low, high = table.filter(index=name)["estimate", "low", "high"].to_numpy().T
        true = index(COUNTS)
        assert np.mean((low - 1e-6 <= true) & (true <= high + 1e-6)) >= 0.9
        assert np.abs(estimate - true).mean() < 0.7 * np.abs(index(raw) - true).mean()
    assert assess(tmp_path).equals(assess(tmp_path))


def test_the_queue_settles_the_lists_with_few_checks(truth, tmp_path):
    assert len(follow(tmp_path, truth)) < 0.4 * len(truth)
    assess(tmp_path)
    listed = pl.read_csv(tmp_path / "i-taxa.csv").filter(pl.col("present") > 0.5)
    true = {(name.partition("/")[0], label) for name, label in truth.items()}
    assert len({sample for sample, _ in true ^ set(listed["sample", "label"].rows())}) <= 1


def test_narrower_questions_are_settled_with_fewer_checks(tmp_path):
    truth = make_communities(tmp_path / "out", COUNTS[:4])
    assert len(follow(tmp_path, truth, about="perlidae")) < 30
    assert len(follow(tmp_path, truth, about="status", limits=LIMITS)) < 120
    assess(tmp_path, limits=LIMITS)
    chances = pl.read_csv(tmp_path / "i-status.csv").group_by("sample").agg("probability")
    assert all(max(own) >= 0.95 and sum(own) == pytest.approx(1) for own in chances["probability"])
    assert follow(tmp_path, truth, about="Shannon", within=0.02)
    for row in assess(tmp_path).filter(index="shannon").to_dicts():
        assert row["high"] - row["low"] <= 0.04 * row["estimate"] + 1e-6


def test_what_a_person_saw_is_certain_and_corrections_by_eye_teach_nothing(tmp_path):
    truth, out = make_communities(tmp_path / "out", [[60, 40, 0, 0, 0, 1]]), tmp_path / "out"
    named = dict(taxasieve.Results.open(out).table()["id", "prediction"].rows())
    decide(
        open_results(out), {name: label for name, label in truth.items() if named[name] != label}
    )
    drawn = taxasieve.Results.open(out).draws(400)
    assert drawn["Baetidae"].median() == pytest.approx(60, abs=4)
    decide(open_results(out), truth)
    table = assess(tmp_path)
    assert (table["low"] == table["high"]).all() and table["estimate"][1] == 3


def test_new_taxa_that_checks_met_are_expected_elsewhere(tmp_path):
    truth, out = make_communities(tmp_path / "out", [[60, 60]] * 6), tmp_path / "out"
    truth = {name: label.replace("Elmidae", "Novum") for name, label in truth.items()}
    seen = pl.DataFrame({"id": [f"s{sample}/{n}.png" for sample in range(5) for n in range(20)]})
    save_asked(out, seen["id"])
    taxasieve.audit(out, answers=answered(seen, truth))
    drawn = taxasieve.Results.open(out).draws(400)
    assert drawn.filter(sample="s0")["Novum"].median() > 40
    assert drawn.filter(sample="s5")["Novum"].quantile(0.975) >= 40


def test_answers_under_a_merged_name_are_no_new_taxon(tmp_path):
    truth = make_communities(out := tmp_path / "out", [[40, 40, 40]] * 3)
    for name in ("Baetidae", "Elmidae"):
        change_class(Decisions(out), name, "Both", "Ann")
    seen = pl.DataFrame({"id": list(truth)[::3]})
    save_asked(out, seen["id"])
    taxasieve.audit(out, answers=answered(seen, truth))
    drawn = taxasieve.Results.open(out).draws(400)
    assert drawn["Both"].median() == pytest.approx(80, abs=2)
    assert (drawn["(unfamiliar) 1"] > 0).mean() < 0.05


def test_false_alarms_in_a_large_sample_prove_no_presence(tmp_path):
    make_communities(tmp_path / "out", [[19_000, 900, 300]])
    assert assess(tmp_path).filter(index="richness")["low"].item() <= 3
    present = dict(pl.read_csv(tmp_path / "i-taxa.csv")["label", "present"].rows())
    assert min(present.pop(name) for name in FAMILIES[:3]) > 0.98 and max(present.values()) < 0.9


def test_a_class_that_was_never_validated_may_be_present_but_takes_no_sample_over(tmp_path):
    make_communities(tmp_path / "out", [[10] * 11], apart=1.2)
    path = tmp_path / "out" / VALIDATION
    pl.read_parquet(path).filter(pl.col("label") != "Simuliidae").write_parquet(path)
    drawn = taxasieve.Results.open(tmp_path / "out").draws(400)["Simuliidae"]
    assert drawn.median() < 15 and drawn.quantile(0.975) > 0


def test_draws_are_whole_communities_in_the_file_too(truth, tmp_path):
    sites = pl.DataFrame({"sample": [f"s{n}" for n in range(20)], "site": ["a", "b"] * 10})
    options = {"samples": sites, "by": "site"}
    counts = taxasieve.count(tmp_path / "out", tmp_path / "c.csv", draws=300, **options)
    drawn = pl.read_parquet(tmp_path / "c-draws.parquet")
    assert drawn.equals(taxasieve.Results.open(tmp_path / "out").draws(300, **options))
    assert drawn.columns[:14] == ["sample", "draw", *FAMILIES] and drawn.height == 600
    assert (drawn.drop("sample", "draw").sum_horizontal() == 1200).all()
    for row in counts.filter(pl.col("estimate") > 50).to_dicts():
        own = drawn.filter(sample=row["sample"])[row["label"]]
        assert own.median() == pytest.approx(row["estimate"], rel=0.08)


def test_without_validation_there_is_no_interval_and_all_must_be_seen(tmp_path):
    truth = make_communities(tmp_path / "out", [[9, 3]])
    pl.read_parquet(path := tmp_path / "out" / VALIDATION).clear().write_parquet(path)
    row = assess(tmp_path).row(1, named=True)
    assert row["low"] is None and "no interval" in row["note"]
    assert len(follow(tmp_path, truth)) == 12
    assert assess(tmp_path).row(1)[2:5] == (2, 2, 2)


def test_the_unsure_are_not_asked_again_but_can_be_sent_on(tmp_path, caplog):
    make_communities(out := tmp_path / "out", [[9, 1]], apart=2)
    while (table := taxasieve.ask(out, tmp_path / "q.csv", overwrite=True)).height:
        taxasieve.audit(out, answers=table.select("id", label=pl.lit("unsure")))
    assert "--about unsure" in caplog.text
    assert taxasieve.ask(out, tmp_path / "u.csv", about="unsure").height == 10


def test_the_review_offers_what_was_asked(tmp_path):
    make_results(out := tmp_path / "out", views=2)
    session = Session(open_results(out))
    asked = taxasieve.ask(out, tmp_path / "q.csv", about="shannon", within=0.01)["id"].to_list()
    assert asked and [x["id"] for x in session.page("asked", None, None, 0)["items"]] == asked
    session.index.close()


def test_an_aimed_audit_is_unbiased_and_narrower(tmp_path):
    out, true = tmp_path / "out", 24
    truth, found = make_communities(out, [[600, 400, 300, 200, true]]), []
    for seed, (aim, checks) in enumerate([((), 240), *[("Caenidae", 80)] * 8]):
        drawn = taxasieve.audit(
            out, tmp_path / "a.csv", draw=checks, aim=aim, seed=seed, overwrite=True
        )
        table = taxasieve.audit(out, answers=answered(drawn, truth))
        found.append(table.filter(label="Caenidae")["estimate", "low", "high"].row(0))
        if seed < 8:
            (out / "review" / "decisions.sqlite").unlink()
    (_, *plain), (estimate, low, high) = found[0], np.array(found[1:]).T
    assert table["label"].to_list() == ["Caenidae"]
    assert estimate.mean() == pytest.approx(true, abs=2.5)
    assert ((low <= true) & (true <= high)).sum() >= 7 and np.median(high - low) < np.ptp(plain)
    counts = taxasieve.Results.open(out).counts()
    assert counts.filter(method="audit")["label", "low"].rows() == [("Caenidae", low[-1])]


def test_a_few_aimed_checks_do_not_displace_many_plain_ones(tmp_path):
    truth, widths = make_communities(out := tmp_path / "out", [[600, 400, 300]]), []
    for name, options in (("a", {"draw": 900}), ("b", {"draw": 35, "aim": "Baetidae"})):
        drawn = taxasieve.audit(out, tmp_path / f"{name}.csv", seed=0, **options)
        taxasieve.audit(out, answers=answered(drawn, truth))
        row = taxasieve.Results.open(out).counts().row(0, named=True)
        widths.append(row["high"] - row["low"])
    assert widths[1] <= widths[0]


def test_a_site_is_assessed_whole_and_under_todays_names(tmp_path):
    truth = make_communities(tmp_path / "out", [[9, 3], [0, 4]])
    decide(open_results(tmp_path / "out"), truth)
    change_class(Decisions(tmp_path / "out"), "Baetidae", "Baetis niger", "Ann")
    samples = pl.DataFrame({"sample": ["s0", "s1"], "site": "x", "area_m2": [1, None]})
    taxonomy = pl.DataFrame({"label": FAMILIES, "family": FAMILIES})
    table = assess(tmp_path, samples=samples, by="site", taxonomy=taxonomy)
    assert table.filter(index="bmwp")["individuals", "low", "high"].rows() == [(16, 9, 9)]


def test_an_audit_can_aim_at_a_question(truth, tmp_path):
    drawn = taxasieve.audit(tmp_path / "out", tmp_path / "a.csv", draw=60, aim="EPT", seed=0)
    table = taxasieve.audit(tmp_path / "out", answers=answered(drawn, truth))
    ept = {"Baetidae", "Leuctridae", "Caenidae", "Goeridae", "Nemouridae", "Perlidae"}
    *parts, together = table.rows(named=True)
    assert {row["label"] for row in parts} == ept and together["label"] == "(these together)"
    assert together["count"] == sum(row["count"] for row in parts)
    assert together["low"] <= sum(label in ept for label in truth.values()) <= together["high"]
    assert together["high"] - together["low"] < sum(row["high"] - row["low"] for row in parts)
    change_class(Decisions(tmp_path / "out"), "Baetidae", "Baetis niger", "Ann")
    assert taxasieve.audit(tmp_path / "out").row(-1, named=True) == together


def test_bad_questions_are_refused(tmp_path):
    make_results(out := tmp_path / "out")
    for options, message in (
        ({"about": "Beatis"}, "Nearest are 'Baetis'"),
        ({"about": "status"}, "--limits"),
        ({"about": "aspt"}, "--taxonomy"),
        ({"limit": 0}, "--limit"),
    ):
        with pytest.raises(TaxasieveError, match=message):
            taxasieve.ask(out, tmp_path / "q.csv", **options)
    with pytest.raises(TaxasieveError, match="No class is of the taxon 'Novum'"):
        taxasieve.audit(out, tmp_path / "a.csv", draw=50, aim="Novum")
    make_results(tmp_path / "found", classes=["Baetis", "Elmis", "other"], kind="detector")
    with pytest.raises(TaxasieveError, match="detector"):
        taxasieve.assess(tmp_path / "found", tmp_path / "i.csv")


def test_under_drift_a_common_taxon_is_not_explained_away_by_a_commoner_one(tmp_path):
    def drifted(number, rows):
        """The images are larger, and the model only just tells the second taxon from the first."""
        chances = rows["probabilities"].to_numpy().copy()
        second = chances.argmax(1) == 1
        chances[second] = 0.001
        chances[second, 0], chances[second, 1] = 0.44, 0.55
        return rows.with_columns(probabilities=pl.Series(chances), width=2 * pl.col("width"))

    make_communities(tmp_path / "out", [[400, 60]], apart=5, edit=drifted)
    draws = taxasieve.Results.open(tmp_path / "out").draws()["Elmidae"]
    assert draws.quantile(0.025) <= 60 <= draws.quantile(0.975) and (draws > 0).mean() > 0.9
