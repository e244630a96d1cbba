"""New taxa: the estimate of how many there are, the review marks, and what the commands say."""

import shutil
import zipfile
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from review_data import decide
from scipy.special import ndtr
from station_data import Station

import taxasieve
from taxasieve.counting.counts import CountOptions, count_results
from taxasieve.prediction.marks import SampleJudge, mean_down_to
from taxasieve.prediction.model_folder import Reliability
from taxasieve.prediction.newcomers import _is_growing, new_groups
from taxasieve.prediction.open_world import OpenWorld
from taxasieve.reviewing.session import Session
from taxasieve.store.results import open_results
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.validation import Validation
from taxasieve.training.calibration.backtests import aim_for

# Each name's usual novelty, in standard deviations. The last always looks strange.
USUAL, NAMES = np.array([-0.5, 0.0, 0.0, 0.9]), list("abcd")
TRAINED = datetime(2024, 6, 1, tzinfo=UTC)


def novelty(names, rng, shift=0.0):
    return ndtr(USUAL[names] + shift + 0.8 * rng.normal(size=len(names)))


@pytest.fixture(scope="module")
def world():
    names = np.arange(400) % 4
    looks = novelty(names, np.random.default_rng(0))[:, None]
    return OpenWorld.of(Validation(np.eye(4)[names], names, np.ones(400), looks, np.full(4, 100)))


@pytest.mark.parametrize("shift", [0, 0.3])
@pytest.mark.parametrize("sizes", [(300, 100, 50, 50), (10, 10, 10, 5000), (2, 1, 0, 0)])
def test_neither_a_bloom_nor_a_slight_drift_is_taken_for_new_taxa(world, sizes, shift):
    rng, names = np.random.default_rng(1), np.repeat(range(4), sizes)
    found = [world.judge(novelty(names, rng, shift), names).likely.sum() for _ in range(20)]
    assert np.median(found) == 0 and np.mean(found) < 0.05 * len(names)


@pytest.mark.parametrize("new", [40, 100, 600])
def test_a_new_taxon_is_taken_from_the_name_that_it_inflates(world, new):
    rng, names = np.random.default_rng(2), np.repeat([0, 1, 2, 3, 1], [200, 100, 50, 50, new])
    values = np.r_[novelty(names[:400], rng), ndtr(rng.normal(1.8, 0.45, new))]
    found = world.judge(values, names)
    assert found.likely == pytest.approx([0, new, 0, 0], rel=0.3, abs=0.5)
    assert found.fewest[1] <= new <= found.most[1]
    assert found.chance[400:].mean() > 0.6 and found.chance[:400].mean() < 0.15


def test_the_images_of_one_specimen_are_one_piece_of_evidence(world):
    one, names = np.full(50, ndtr(1.2)), np.ones(50, int)
    as_one = world.judge(one, names, np.full(50, 1 / 50))
    assert as_one.chance == pytest.approx(world.judge(one[:1], names[:1]).chance[0])
    assert as_one.chance[0] < 0.5 < world.judge(one, names).chance[0]


def test_an_answer_is_supported_by_the_mean_chance_of_those_that_are_as_likely():
    found = mean_down_to(np.array([0.7, 0.99, 0.8, 0.95, 0.8]))
    assert found == pytest.approx([4.24 / 5, 0.99, 3.54 / 4, 0.97, 3.54 / 4])


def test_the_aim_rises_until_the_backtest_keeps_the_precision_or_marks_everything():
    def aim(right_from):
        support = np.arange(100) / 1000 + 0.9
        rows = pl.DataFrame({"support": support, "prediction": support >= right_from})
        rows = rows.with_columns(label=True, held_out=True, backtest=pl.lit("sites"))
        return aim_for(rows, "sites", 0.9)

    # 50 right answers bear 5 wrong ones, since (50 + 1/2) / (55 + 1) is just above 0.9.
    assert (aim(0), aim(0.9495)) == pytest.approx((0.9, 0.945))
    assert aim(0.998) > 1


def test_marks_tighten_with_age_and_with_new_taxa_but_only_in_their_own_sample(world):
    day, rng = TRAINED.timestamp() / 86_400, np.random.default_rng(3)
    reliability = Reliability(factors=(0, 1, 0), aim=0.9, backtested=False, period=(day - 60, day))
    judge, names = SampleJudge(world, reliability, NAMES), np.arange(400) % 4
    usual = pl.DataFrame({"prediction": np.array(NAMES)[names], "novelty": novelty(names, rng)})
    usual = usual.with_columns(confidence=rng.uniform(0.6, 1, 400) ** 0.5, specimen=None)
    usual = usual.with_columns(needs_review=pl.col("confidence") < 0.8)
    invaded = usual.with_columns(novelty=pl.when(prediction="b").then(0.98).otherwise("novelty"))
    later = {"same": 0, "month": 30, "year": 365, "invaded": 0}
    rows = pl.concat(
        (invaded if name == "invaded" else usual).with_columns(sample=pl.lit(name))
        for name in later
    ).with_row_index("id")
    times = [TRAINED + timedelta(days=days) for days in later.values()]
    samples = pl.DataFrame({"sample": list(later), "time": times})
    found = judge(rows.with_columns(time=pl.lit(None, samples["time"].dtype)), samples)
    marked = dict(found.group_by("sample").agg(pl.col("needs_review").sum()).rows())
    assert usual["needs_review"].sum() == marked["same"] < marked["month"] < marked["year"] < 400
    assert found.filter(sample="invaded", prediction="b")["needs_review"].mean() > 0.9
    assert found.filter(rows["needs_review"])["needs_review"].all()


def test_counts_set_a_new_taxon_aside(invaded, tmp_path):
    (tmp_path / "taxa.csv").write_text("label,alert_per_ml\n*,1\n")
    (tmp_path / "samples.csv").write_text("sample,volume_ml\n*,1\n")
    tables = {"taxa": tmp_path / "taxa.csv", "samples": tmp_path / "samples.csv"}
    counts = taxasieve.count(invaded[0], tmp_path / "c.csv", **tables, wide="estimate", page=True)
    before, after, _ = counts.filter(label="(unfamiliar)").iter_rows(named=True)
    assert before["estimate"] == before["low"] == 0 and after["alert"] is None
    assert after["estimate"] == pytest.approx(60, abs=12) and after["low"] <= 60 <= after["high"]
    june = counts.filter(pl.col("label") != "(unfamiliar)", sample="2024-06-01")
    true = june["label"].replace_strict({"needle": 30, "round cell": 30, "chain": 20}, default=0)
    assert (june["estimate"] - true).abs().sum() < 0.4 * (june["count"] - true).abs().sum()
    assert june["note"].str.contains("look unlike it").any()
    mistaken = june.sort(pl.col("count") - true)[-1]
    level = (mistaken["count"] + mistaken["estimate"]).item() / 2
    (tmp_path / "taxa.csv").write_text(f"label,alert_per_ml\n{mistaken['label'][0]},{level}\n")
    watched = taxasieve.Results.open(invaded[0]).counts(**tables).drop_nulls("alert")
    assert watched.filter(sample="2024-06-01")["alert"].item() == "probably above"
    assert "(unfamiliar)" not in pl.read_csv(tmp_path / "c-wide.csv").columns
    page = (tmp_path / "c.html").read_text()
    assert "Something new is here" in page and 'alt="2024-06-01/ciliate/' in page


def test_draws_add_up_with_the_unfamiliar_and_a_named_method_sets_none_aside(invaded):
    results = open_results(invaded[0])
    drawn = taxasieve.Results.open(invaded[0]).draws(200).filter(sample="2024-06-01")
    unfamiliar = drawn.select(pl.selectors.starts_with("(unfamiliar)")).sum_horizontal()
    assert unfamiliar.median() == pytest.approx(60, abs=15)
    assert (drawn.drop("sample", "draw").sum_horizontal() == 140).all()
    raw = count_results([results], CountOptions(method="raw")).rows
    assert (raw["estimate"] == raw["count"]).all()
    assert raw.filter(label="(unfamiliar)", unit="2024-06-01")["high"].item() >= 60


def test_a_new_taxon_is_announced_and_has_a_queue(invaded):
    out, summary = invaded
    first = new_groups(results := open_results(out))[0]
    assert first.ids.str.contains("ciliate").mean() > 0.9 and len(first.ids) >= 30
    assert first.growing and str(first.since) == "2024-06-01"
    assert any(first.story in warning for warning in summary["warnings"])
    page = Session(results).page("new-1", None, None, 0)
    assert [item["id"] for item in page["items"]] == first.ids.to_list()
    assert {item["taxon"] for item in page["items"]} == {None}


def test_a_review_neither_makes_nor_hides_new_taxa_and_ends_the_announcement(invaded, tmp_path):
    results = open_results(shutil.copytree(invaded[0], tmp_path / "out"))
    usual = results.scan().filter(pl.col("novelty") < 0.7, sample="2024-04-01").collect()["id"]
    named = [*usual, *new_groups(results)[0].ids[:30]]
    decide(results, {name: name.split("/")[1] for name in named})
    counts = taxasieve.Results.open(results.folder).counts().filter(label="(unfamiliar)")
    assert counts["estimate"].to_list()[:2] == pytest.approx([0, 30], abs=8)
    assert counts["low"][0] == 0 and not new_groups(results)
    change_class(Decisions(results.folder), "ciliate", None, "Ann")
    assert new_groups(results)[0].ids.equals(new_groups(open_results(invaded[0]))[0].ids)


@pytest.mark.parametrize(
    ("members", "particles", "growing"),
    [((10, 20), (100, 100), True), ((10, 20), (100, 200), False), ((20, 10), (1000, 100), False)],
)
def test_a_group_grows_only_if_its_share_and_its_numbers_do(members, particles, growing):
    days = pl.DataFrame({"day": [date(2024, 5, 1), date(2024, 6, 15)], "len": particles})
    assert _is_growing(days["day"].gather(np.repeat([0, 1], members)), days) == growing


def test_a_sample_with_nothing_familiar_is_never_fine(invaded):
    samples = pl.read_csv(invaded[0] / "samples.csv").sort("sample")
    assert samples["advice"].to_list() == ["fine", "retrain", "audit"]
    assert samples["familiar"][-1] == 0


def test_checks_name_what_was_unfamiliar(invaded, tmp_path):
    out, table = shutil.copytree(invaded[0], tmp_path / "out"), tmp_path / "checks.csv"
    drawn = taxasieve.audit(out, table, draw=40, seed=0)
    drawn.with_columns(label=pl.col("id").str.split("/").list.get(1)).write_csv(table)
    taxasieve.audit(out, answers=table)
    june = taxasieve.Results.open(out).counts().filter(sample="2024-06-01")
    assert june.filter(label="ciliate")["estimate"].item() == pytest.approx(60, abs=8)
    rest = june.filter(label="(unfamiliar)").row(0, named=True)
    assert rest["estimate"] == 0 < rest["high"] < 30


def test_what_was_set_aside_is_not_published_as_absent(invaded, tmp_path):
    out = invaded[0]
    mistaken = taxasieve.Results.open(out).table().filter(sample="2024-06-02")["prediction"].item()
    tables = {
        "taxa": f"label,scientific_name\n{mistaken},Alpha\n(unfamiliar),Biota\n",
        "samples": "sample,latitude,longitude,volume_ml\n*,60,20,1\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text)
    given = {name: tmp_path / f"{name}.csv" for name in tables}
    counts = taxasieve.count(out, tmp_path / "c.csv", **given, darwin_core=True, wide="estimate")
    lone = counts.filter(sample="2024-06-02", label=mistaken).row(0, named=True)
    assert (lone["count"], lone["estimate"], lone["method"]) == (1, 0, "all unfamiliar")
    with zipfile.ZipFile(tmp_path / "c-dwca.zip") as archive:
        published = pl.read_csv(archive.read("occurrence.txt"), separator="\t")
    assert set(published["scientificName"]) == {"Alpha"}
    assert "2024-06-02" not in published["eventID"].cast(pl.String)
    wide = pl.read_csv(tmp_path / "c-wide.csv")
    assert wide[mistaken].is_null().to_list() == [False, False, True]


def test_a_class_too_small_to_validate_may_be_any_of_the_unfamiliar(invaded):
    june = taxasieve.Results.open(invaded[0]).counts().filter(sample="2024-06-01")
    star, unfamiliar = (june.filter(label=x).row(0, named=True) for x in ("star", "(unfamiliar)"))
    assert star["low"] == 0 and unfamiliar["high"] <= star["high"] <= 140
    assert "never validated" in star["note"]


def test_a_station_announces_a_group_once_and_shows_it_until_it_is_named(run, tmp_path):
    station = Station(run, tmp_path)

    def announced(bins=None):
        return [alert for alert in station.messages(bins) if alert["kind"] == "new"]

    assert not announced({0: {"needle": 30, "round cell": 30}})
    (alert,) = announced({1: {"needle": 20, "ciliate": 50}})
    assert "Something new is here" in alert["body"] and alert["link"].endswith("station.html")
    assert not announced({2: {"ciliate": 40}})
    group = station.status()["new_groups"][0]
    assert group["individuals"] > alert["groups"][0]["individuals"] >= 25
    results = open_results(station.out)
    decide(results, {name: "ciliate" for each in new_groups(results) for name in each.ids})
    assert not announced() and not station.status()["new_groups"]
