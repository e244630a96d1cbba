import json
import shutil

import numpy as np
import polars as pl
import pytest

import taxasieve
from taxasieve.evaluation.label_next import label_next
from taxasieve.evaluation.scores.further_tests import add_further_tests
from taxasieve.imaging.synthetic import write_season
from taxasieve.store.items import make_items
from taxasieve.training.calibration.backtests import accuracy_range, summarise
from taxasieve.training.data.folds import forward_cuts, plan_folds
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED, VAL

# Picks the date out of the file names of `write_season`.
SEASON_TIME = r"(\d{8})_"


@pytest.fixture(scope="module")
def season(tmp_path_factory, tiny_timm):
    folder = tmp_path_factory.mktemp("season")
    write_season(folder)
    # SieveNet passes the asked precision here before any threshold is needed.
    options = {"config": tiny_timm, "time": SEASON_TIME, "threads": 1}
    return folder, taxasieve.train(folder / "labelled", folder / "run", **options)


def test_no_fold_learns_from_what_it_is_scored_on_or_touches_a_test_image():
    number = pl.int_range(600)
    items = make_items(
        pl.select(
            id=number.cast(pl.String),
            label=(number % 3).cast(pl.String),
            # Some specimens span two days.
            specimen=((number + 1) // 2).cast(pl.String),
            sample=((number + 1) // 20).cast(pl.String),
            site=((number + 1) // 20 % 3).cast(pl.String),
            time=pl.datetime(2024, 5, 1, time_zone="UTC") + pl.duration(days=number // 50),
        )
    ).with_columns(pixels=number)
    subsets = np.array([TRAIN] * 7 + [VAL, TEST, TEST])[(np.arange(600) + 1) // 2 % 10]
    folds = plan_folds(items, subsets, seed=0)
    assert [fold.kind for fold in folds] == [
        *["specimens"] * 3,
        *["time"] * 4,
        *["sites"] * 3,
        *["samples"] * 3,
    ]
    for fold in folds:
        learnt, held = (items.filter(np.isin(fold.subsets, s)) for s in ((TRAIN, VAL), TEST))
        assert (fold.subsets[subsets == TEST] == UNUSED).all()
        for column in {"specimen", fold.kind.removesuffix("s")}:
            assert not set(learnt[column]) & set(held[column])
        assert not fold.cut or learnt["time"].max().date() < fold.cut <= held["time"].min().date()


def test_cuts_are_spread_over_lumpy_labelling():
    days = np.datetime64("2024-04-01") + np.repeat(
        [0, 1, 2, 30, 45, 60], [500, 300, 200, 50, 50, 50]
    )
    assert (forward_cuts(days) - days[0]).astype(int).tolist() == [1, 2, 30, 45]
    assert len(forward_cuts(days[:500])) == 0


def test_the_range_is_a_prediction_interval_on_the_log_odds():
    # The log odds are -1/3, 0 and 1/3 to three digits; t(2) = 4.303; 4.303 / 3 x sqrt(4/3) = 1.656.
    found = accuracy_range(np.array([4174, 5000, 5826]), np.full(3, 10_000))
    assert found == pytest.approx([0.1603, 0.8397], abs=1e-3)


def test_a_busy_first_week_does_not_swamp_the_later_ones():
    # 800 right in the first week, 80 half right in the third, 20 wrong in the fifth.
    rows = pl.DataFrame(
        {
            "days_later": np.repeat([2.0, 16.0, 30.0], [800, 80, 20]),
            "prediction": ["a"] * 840 + ["b"] * 60,
        }
    ).with_row_index("id")
    rows = rows.with_columns(
        label=pl.lit("a"), backtest=pl.lit("time"), cut=pl.date(2024, 5, 1), block="days_later"
    ).with_columns(held_out=True, fold=1, trained=50, needs_review=False)
    assert summarise(rows, "time")["accuracy"] == pytest.approx((80 + 40) / 180)


def test_the_report_leads_with_later_days_and_the_model_records_how_to_count(season):
    folder, metrics = season
    answers, test = pl.read_csv(folder / "run" / "backtest.csv"), metrics["backtest"]
    right = answers["label"] == answers["prediction"]
    assert len(test["cuts"]) == answers["fold"].n_unique() > 1
    assert test["accuracy_range"][0] < test["accuracy"] < test["accuracy_range"][1]
    assert 0.9 <= right.filter(~answers["needs_review"]).mean() <= 0.96
    assert 15 <= test["a_month_later"]["days_later"] <= 60
    assert not set(answers["id"]) & set(pl.read_csv(folder / "run" / "predictions.csv")["id"])
    page = (folder / "run" / "report.html").read_text(encoding="utf-8")
    assert page.index("On held-out later days") < page.index("Which taxa held up")
    assert "Accuracy with time" in page and "What to label next" in page
    plan = json.loads((folder / "run" / "model" / "manifest.json").read_text())["counting"]
    assert plan == metrics["counting"] and plan["basis"] == "time"
    assert plan["errors"][plan["method"]] <= plan["errors"]["raw"] == 1


def test_every_taxon_with_a_few_examples_is_validated(season):
    folder, metrics = season
    validated = pl.read_parquet(folder / "run" / "model" / "validation.parquet")
    sizes = dict(
        pl.read_csv(folder / "run" / "split.csv")
        .filter(pl.col("split") != "test")["label"]
        .value_counts()
        .rows()
    )
    weights = dict(validated.group_by("label").agg(pl.col("weight").sum()).rows())
    assert weights == pytest.approx(sizes, rel=1e-4)
    assert all("cross_fitted" in row for row in metrics["per_class"].values())


def test_predict_says_which_samples_have_drifted(season, tmp_path, cli):
    folder, _ = season
    days = sorted((folder / "new").iterdir())
    for day in (days[0], days[-1]):
        shutil.copytree(day, tmp_path / "new" / day.name)
    done = cli(
        "predict", folder / "run", tmp_path / "new", "-o", tmp_path / "out", "--time", SEASON_TIME
    )
    first, last = pl.read_csv(tmp_path / "out" / "samples.csv").to_dicts()
    assert first["drift"] < last["drift"] and last["advice"] in ("audit", "retrain")
    assert "time to audit" in done.stderr and first["time"].startswith(first["sample"])


def test_without_times_the_report_claims_nothing_about_new_days(run):
    assert json.loads((run / "metrics.json").read_text())["backtest"] is None
    assert "Nothing here was tested on another day" in (run / "report.html").read_text("utf-8")


def test_cross_fitting_judges_what_the_test_cannot_and_a_backtest_takes_trust_away():
    def table(**recalls):
        labels = [name for name in recalls for _ in range(50)]
        said = [
            name if n < 50 * share else "x" for name, share in recalls.items() for n in range(50)
        ]
        rows = pl.DataFrame({"label": labels, "prediction": said}).with_row_index("id")
        return rows.with_columns(sample=None, specimen=None).cast(pl.String)

    rows = {
        "a": {"verdict": "not enough data"},
        "b": {"verdict": "trust"},
        "c": {"verdict": "check"},
    }
    tables = {"cross_fitted": table(a=1, b=1, c=1), "backtest": table(b=0.5, c=1)}
    add_further_tests(rows, tables, 0.8, seed=0)
    assert [(row["verdict"], row["judged_on"]) for row in rows.values()] == [
        ("trust", "cross_fitted"),
        ("check", "backtest"),
        ("check", "test"),
    ]


def test_what_to_label_next_is_ranked_with_its_reasons():
    def row(score, **more):
        return {"verdict": "check", "support": 40, "precision": score, "recall": score, **more}

    per_class = {
        "good": row(1, verdict="trust"),
        "confused": row(0.6, mistaken_for={"good": 12}),
        "rare": row(0.5),
        "drifting": row(0.9, backtest={"specimens": 50, "recall": 0.5}),
    }
    ranked = label_next(per_class, {"confused": 900, "rare": 8, "drifting": 200}, {}, None)
    assert [(each["label"], each["advice"][:16]) for each in ranked] == [
        ("rare", "Label about 30 m"),
        ("drifting", "Label some from "),
        ("confused", "Check the labels"),
    ]
    assert "In the test, 30% were taken for good." in ranked[2]["reasons"]
