"""Counts and review marks in a later season, which has taxa that training lacked.

    python -m benchmarks.open_world.counts [--dev]

The error is that of the model's own taxa, relative to the raw count's. Coverage and width are over
their true counts of 10 or more; one without an interval counts as not covered. `(unfamiliar)` is
true of whatever has no row of its own. Random checks are answered from the labels.
"""

import json
import logging
import sys
from functools import partial

import polars as pl

import taxasieve
from benchmarks.counting.season_counts import audited
from benchmarks.harness import publish
from benchmarks.open_world.splits import DEV, REPORTED
from taxasieve.store.items import UNFAMILIAR

CHECKS, DRAWS = (300, 1000), 5


def scored(by, classes, out, truth):
    counts = taxasieve.Results.open(out).counts(by=by)
    has_row = pl.col("label").is_in(counts["label"].implode())
    true = truth.group_by(
        label=pl.when(has_row).then("label").otherwise(pl.lit(UNFAMILIAR)),
        time=pl.col("time").dt.truncate({"month": "1mo", "week": "1w"}[by]),
    ).len("true")
    rows = counts.join(true, ["label", "time"], "left")
    rows = rows.with_columns(pl.col("true").fill_null(0).cast(pl.Float64))
    inside, large = pl.col("true").is_between("low", "high").fill_null(False), pl.col("true") >= 10
    raw = (pl.col("count") - pl.col("true")).abs().sum()
    known = rows.filter(pl.col("label").is_in(classes)).select(
        error=(pl.col("estimate") - pl.col("true")).abs().sum() / raw,
        raw_error=raw,
        large_counts=large.sum(),
        covered=inside.filter(large).mean(),
        without_interval=pl.col("high").is_null().filter(large).sum(),
        width=((pl.col("high") - pl.col("low")) / pl.col("true")).filter(large).median(),
    )
    unfamiliar = rows.filter(label=UNFAMILIAR).select(
        units=pl.len(),
        unfamiliar_covered=inside.mean(),
        unfamiliar=pl.col("estimate").sum(),
        truly_unfamiliar=pl.col("true").sum(),
    )
    named = rows.filter(~pl.col("label").is_in([*classes, UNFAMILIAR]))
    named = named.select(new_taxa_covered=inside.filter(large).mean())
    return known.hstack(unfamiliar).hstack(named)


def marks(classes, out, truth):
    answers = taxasieve.Results.open(out).table().select("id", "prediction", "needs_review")
    right, unmarked = pl.col("label") == pl.col("prediction"), ~pl.col("needs_review")
    return answers.join(truth, "id").select(
        accuracy=right.mean(),
        unmarked=unmarked.sum(),
        precision=right.filter(unmarked).mean(),
        unmarked_of_known_classes=unmarked.filter(pl.col("label").is_in(classes)).mean(),
    )


def _rounded(figures):
    return figures.with_columns(pl.all().cast(pl.Float64).round(3)).row(0, named=True)


def measure(split, checks=CHECKS):
    truth, out = split.predicted(), split.folder / "out"
    classes = json.loads((out / "manifest.json").read_bytes())["classes"]
    backtest = json.loads((split.folder / "run" / "metrics.json").read_bytes())["backtest"]
    judge = partial(scored, split.by, classes)

    def both(out, truth):
        return judge(out, truth).hstack(marks(classes, out, truth))

    figures = {
        "forecast": backtest and backtest["a_month_later"],
        "marks": _rounded(marks(classes, out, truth)),
        "no checks": _rounded(judge(out, truth)),
    }
    for number in checks:
        runs = pl.concat(audited(both, out, truth, number, seed) for seed in range(DRAWS))
        worst = {"worst_error": runs["error"].max(), "worst_precision": runs["precision"].min()}
        figures[f"{number} checks"] = _rounded(runs.mean().with_columns(**worst))
    return figures


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    splits = DEV if (dev := "--dev" in sys.argv) else REPORTED
    publish("open-world-counts" + "-dev" * dev, {each.name: measure(each) for each in splits})
