"""Checks that this checkout answers as an earlier commit does, and takes no longer.

    python -m benchmarks.same_answers COMMIT [--repeats N] [--sets NAME...] [--backbone NAME]

Both train without test images, which are predicted instead. They then count by every method, and
again after an audit. Name a backbone if their defaults differ. The script fails if a prediction
differs. Each command of the two runs at the same moment, and their CPU seconds are compared, since
a shared machine's speed changes by more from one run to the next than the code's does.
"""

import argparse
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import polars as pl
import tomli_w

from benchmarks import harness

WORK = harness.WORK / "same-answers"
SETTINGS = WORK / "settings.toml"
SETS = ("planktonset", "pws-season", "benthic")
METHODS = ("raw", "summed", "sharpened", "cautious", "blend", "corrected")
TABLES = ("counts", *METHODS, "audited")
PREDICTIONS = ("run/predictions.csv", "out/predictions.csv")


def write_inputs(name):
    """The table to train on, the table to predict, and the true labels of the latter."""
    rows = harness.rows(name)
    if name == "pws-season":
        early = pl.col("time") < "2016-06-12"
        known = rows.filter(early)
        new = rows.filter(~early).with_columns(sample=pl.col("time").str.head(7))
    else:
        group = pl.col("specimen" if name == "benthic" else "image").rank("dense") % 5
        known = rows.filter(pl.col("split") != "test")
        new = rows.filter(split="test").drop("split").with_columns(sample=pl.format("s{}", group))
    known.write_csv(WORK / f"{name}-known.csv")
    new.drop("label").write_csv(WORK / f"{name}-new.csv")
    return WORK / f"{name}-known.csv", WORK / f"{name}-new.csv", new


def run_commands(source, folder, inputs, repeats, together):
    """Every command's CPU seconds, summed over the repeats of all but the training."""
    known, new, truth = inputs
    out, checks, seconds = folder / "out", folder / "checks.csv", Counter()

    def step(key, *arguments):
        together.wait()
        try:
            seconds[key] += harness.measure(*arguments, source=source).cpu_seconds
        except BaseException:
            together.abort()
            raise

    shutil.rmtree(folder, ignore_errors=True)
    step("train", "train", known, "-o", folder / "run", "--config", SETTINGS)
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        for table in folder.glob("*.*"):
            table.unlink()
        step("predict", "predict", folder / "run", new, "-o", out)
        step("count", "count", out, "-o", folder / "counts.csv")
        for each in METHODS:
            step(f"count {each}", "count", out, "-o", folder / f"{each}.csv", "--method", each)
        step("audit", "audit", out, "--draw", 200, "--seed", 0, "-o", checks)
        drawn = pl.read_csv(checks).select("id")
        drawn.join(truth.select("label", id="image"), "id").write_csv(checks)
        step("answers", "audit", out, "--answers", checks)
        step("count audited", "count", out, "-o", folder / "audited.csv")
    return seconds


def largest_change(before, after):
    """The largest change of a count, estimate or limit, over the earlier interval's width."""
    earlier, later = pl.read_csv(before), pl.read_csv(after)
    both = earlier.join(later, ["sample", "label"], "full", coalesce=True).fill_null(0)
    width = (both["high"] - both["low"]).clip(1)
    return max(
        ((both[each] - both[f"{each}_right"]).abs() / width).max()
        for each in ("count", "estimate", "low", "high")
    )


def compare(commit, name, repeats):
    before, after = WORK / commit / name, WORK / "here" / name
    run = partial(run_commands, inputs=write_inputs(name), repeats=repeats, together=Barrier(2))
    with ThreadPoolExecutor(2) as pool:
        earlier, later = pool.map(run, (harness.source_of(commit), harness.SOURCE), (before, after))
    return {
        "equal_predictions": all(
            (before / each).read_bytes() == (after / each).read_bytes() for each in PREDICTIONS
        ),
        "largest_change": {
            each: largest_change(before / f"{each}.csv", after / f"{each}.csv") for each in TABLES
        },
        "times_as_long": {key: later[key] / earlier[key] for key in earlier},
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("commit")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--backbone")
    given = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    network = {"backbone": given.backbone} if given.backbone else {}
    SETTINGS.write_text(tomli_w.dumps({"split": {"test": 0}, "network": network}))
    figures = {name: compare(given.commit, name, given.repeats) for name in given.sets}
    harness.publish("same-answers", figures)
    if not all(each["equal_predictions"] for each in figures.values()):
        sys.exit("The predictions differ.")


if __name__ == "__main__":
    main()
