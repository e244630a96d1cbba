"""Train on the start of a season, count its later weeks, and compare with the true counts.

The error is the summed absolute error of the weekly counts, relative to the raw count's. Coverage
and width are over true counts of 10 or more; one without an interval counts as not covered. Random
checks are answered from the labels.

    python -m benchmarks.counting.season_counts              the real season; only to report
    python -m benchmarks.counting.season_counts --simulated  those of seasons.py, for constants
"""

import argparse
import json
import logging
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

import taxasieve
from benchmarks.counting import seasons
from benchmarks.harness import ON_RESNET, WORK, publish, unpacked

CHECKS = (300, 1000)
METHODS = ("summed", "sharpened", "cautious", "blend", "corrected")


def predicted(table, cut, folder, timed, config):
    """Train before `cut`, with or without the labels' times, and predict the rest. Resumes."""
    rows = pl.read_csv(table, try_parse_dates=True)
    rows = rows.with_columns(image=f"{table.parent.as_posix()}/" + pl.col("image"))
    early, later = rows.filter(pl.col("time") < cut), rows.filter(pl.col("time") >= cut)
    folder.mkdir(parents=True, exist_ok=True)
    (early if timed else early.drop("time")).write_csv(folder / "early.csv")
    later.select("image", "time", sample=pl.col("time").dt.date()).write_csv(folder / "later.csv")
    if not (folder / "run" / "metrics.json").exists():
        taxasieve.train(folder / "early.csv", folder / "run", config=config)
    taxasieve.predict(folder / "run", folder / "later.csv", folder / "out")
    return later.rename({"image": "id"})


def scored(out, truth, **options):
    counts = taxasieve.Results.open(out).counts(by="week", **options)
    true = truth.group_by("label", time=pl.col("time").dt.truncate("1w")).len("true")
    rows = counts.join(true, ["label", "time"], "full", coalesce=True)
    rows = rows.with_columns(pl.col("true", "count", "estimate").cast(pl.Float64).fill_null(0))
    large = pl.col("true") >= 10
    known = pl.col("label").is_in(counts["label"].implode())
    inside = pl.col("true").is_between("low", "high").fill_null(False)
    figures = rows.select(
        error=(pl.col("estimate") - pl.col("true")).abs().sum()
        / (pl.col("count") - pl.col("true")).abs().sum(),
        large_counts=large.sum(),
        covered=inside.filter(large).mean(),
        covered_of_listed_taxa=inside.filter(large & known).mean(),
        width=((pl.col("high") - pl.col("low")) / pl.col("true")).filter(large).median(),
        total=pl.col("estimate").sum() / pl.col("true").sum(),
    )
    return figures.row(0, named=True)


def audited(judge, out, truth, checks, seed):
    """What `judge` makes of a copy of the results, once the labels have answered random checks."""
    with tempfile.TemporaryDirectory() as scratch:
        copy, table = shutil.copytree(out, Path(scratch, "out")), Path(scratch, "checks.csv")
        drawn = taxasieve.audit(copy, table, draw=checks, seed=seed)
        drawn.select("id").join(truth.select("id", "label"), "id").write_csv(table)
        taxasieve.audit(copy, answers=table)
        return judge(copy, truth)


def mean(rows):
    return pl.DataFrame(rows).mean().with_columns(pl.all().round(3)).row(0, named=True)


def measure(table, cut, folder, timed=True, config=None, draws=5):
    truth, out = predicted(table, cut, folder, timed, config), folder / "out"
    metrics = json.loads((folder / "run" / "metrics.json").read_text())
    answers = taxasieve.Results.open(out).table().select("id", "prediction", "needs_review")
    right, unmarked = pl.col("label") == pl.col("prediction"), ~pl.col("needs_review")
    later = answers.join(truth, "id").select(
        accuracy=right.mean(), unmarked=unmarked.mean(), precision=right.filter(unmarked).mean()
    )
    headline = metrics["backtest"] or metrics | {"accuracy_range": metrics["intervals"]["accuracy"]}
    figures = {
        "report": {key: headline[key] for key in ("accuracy", "accuracy_range")},
        "same_period_accuracy": metrics["accuracy"],
        "later": later.row(0, named=True),
        "counting": metrics["counting"],
        "no checks": mean([scored(out, truth)]),
        "errors": {name: round(scored(out, truth, method=name)["error"], 3) for name in METHODS},
    }
    for checks in CHECKS:
        runs = [audited(scored, out, truth, checks, seed) for seed in range(draws)]
        worst = {"worst_error": round(max(run["error"] for run in runs), 3)}
        figures[f"{checks} checks"] = mean(runs) | worst
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulated", action="store_true")
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    if not parser.parse_args().simulated:
        table, cut = unpacked("pws-season") / "labels.csv", datetime(2016, 6, 12, tzinfo=UTC)
        figures = {
            name: measure(table, cut, WORK / f"pws-{name}", name == "timed")
            for name in ("timed", "untimed")
        }
        return publish("season_counts", figures)
    figures, cut = {}, seasons.START + timedelta(weeks=seasons.LABELLED_WEEKS, hours=-1)
    for season in seasons.SEASONS:
        seasons.build(season)
        table, brief = season.folder / "season.csv", ON_RESNET | {"head": {"views": 2}}
        figures[season.folder.name] = measure(table, cut, season.folder, config=brief, draws=1)
    for key in ("no checks", *(f"{checks} checks" for checks in CHECKS)):
        figures[key] = mean([figures[season.folder.name][key] for season in seasons.SEASONS])
    return publish("simulated_seasons", figures)


if __name__ == "__main__":
    main()
