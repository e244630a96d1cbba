"""Checks that this checkout answers as an earlier commit does, and takes no longer.

    python -m benchmarks.same_answers COMMIT [--repeats N] [--sets NAME...] [--earlier-model]

Both train, predict, count by every method, and count again after an audit. They take turns, and
the least time of each step counts. With `--repeats 0` nothing is timed, and the earlier commit's
stored answers are used again. The script fails if a prediction differs. Where training has changed
on purpose, `--earlier-model` gives both the model that the earlier commit trains.
"""

import argparse
import shutil
import sys

import polars as pl

from benchmarks import harness

WORK = harness.WORK / "same-answers"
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
        known = rows
        new = rows.filter(split="test").drop("split").with_columns(sample=pl.format("s{}", group))
    WORK.mkdir(parents=True, exist_ok=True)
    known.write_csv(WORK / f"{name}-known.csv")
    new.drop("label").write_csv(WORK / f"{name}-new.csv")
    return WORK / f"{name}-known.csv", WORK / f"{name}-new.csv", new


def run_commands(source, name, folder, model=None):
    """Every command's seconds. With a `model`, none is trained."""
    known, new, truth = write_inputs(name)
    shutil.rmtree(folder, ignore_errors=True)
    out, checks, seconds = folder / "out", folder / "checks.csv", {}

    def step(key, *arguments):
        seconds[key] = harness.measure(*arguments, source=source).seconds

    if model is None:
        step("train", "train", known, "-o", model := folder / "run")
    step("predict", "predict", model, new, "-o", out)
    step("count", "count", out, "-o", folder / "counts.csv")
    for method in METHODS:
        step(f"count {method}", "count", out, "-o", folder / f"{method}.csv", "--method", method)
    step("audit", "audit", out, "--draw", 200, "--seed", 0, "-o", checks)
    drawn = pl.read_csv(checks).select("id")
    drawn.join(truth.select("label", id="image"), "id").write_csv(checks)
    step("answers", "audit", out, "--answers", checks)
    step("count audited", "count", out, "-o", folder / "audited.csv")
    return seconds


def largest_change(before, after):
    """The largest change of an estimate or a limit, as a share of the earlier interval's width."""
    earlier, later = pl.read_csv(before), pl.read_csv(after)
    keys = ["sample", "label", "count", "method"]
    assert earlier[keys].equals(later[keys]), f"{after} has other rows"
    width = (earlier["high"] - earlier["low"]).clip(1)
    return max(
        ((earlier[each] - later[each]).abs() / width).max() for each in ("estimate", "low", "high")
    )


def compare(commit, name, repeats, earlier_model):
    sides = [
        (harness.source_of(commit), WORK / commit / name),
        (harness.SOURCE, WORK / "here" / name),
    ]
    (_, before), (_, after) = sides
    model = WORK / commit / f"{name}-model" if earlier_model else None
    if model and not (model / "metrics.json").exists():
        harness.measure("train", write_inputs(name)[0], "-o", model, source=sides[0][0])
    times = [[run_commands(code, name, to, model) for code, to in sides] for _ in range(repeats)]
    for source, to in sides if not repeats else ():
        if to == after or not (to / "audited.csv").exists():
            run_commands(source, name, to, model)
    least = [pl.DataFrame(side).min().row(0, named=True) for side in zip(*times, strict=True)]
    return {
        "equal_predictions": all(
            (before / each).read_bytes() == (after / each).read_bytes()
            for each in PREDICTIONS[earlier_model:]
        ),
        "largest_change": {
            each: largest_change(before / f"{each}.csv", after / f"{each}.csv") for each in TABLES
        },
        "times_as_long": {key: least[1][key] / least[0][key] for key in least[0]} if least else {},
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("commit")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--earlier-model", action="store_true")
    given = parser.parse_args()
    figures = {
        name: compare(given.commit, name, given.repeats, given.earlier_model) for name in given.sets
    }
    harness.publish("same-answers", figures)
    if not all(each["equal_predictions"] for each in figures.values()):
        sys.exit("The predictions differ.")


if __name__ == "__main__":
    main()
