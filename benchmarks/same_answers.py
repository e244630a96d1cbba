"""Checks that this checkout answers as an earlier commit does, and takes no longer.

    python -m benchmarks.same_answers COMMIT [--repeats N] [--sets NAME...] [--backbone NAME]

Both train once, without test images, which are predicted instead. They then take turns to predict,
to count by every method, and to count again after an audit. The least time of each step counts.
Name a backbone if their defaults differ. The script fails if a prediction differs.
"""

import argparse
import shutil
import sys

import polars as pl
import tomli_w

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
        known = rows.filter(pl.col("split") != "test")
        new = rows.filter(split="test").drop("split").with_columns(sample=pl.format("s{}", group))
    WORK.mkdir(parents=True, exist_ok=True)
    known.write_csv(WORK / f"{name}-known.csv")
    new.drop("label").write_csv(WORK / f"{name}-new.csv")
    return WORK / f"{name}-known.csv", WORK / f"{name}-new.csv", new


def train(source, known, folder, backbone):
    """The seconds that it takes."""
    shutil.rmtree(folder, ignore_errors=True)
    settings = {"split": {"test": 0}, "network": {"backbone": backbone} if backbone else {}}
    (config := WORK / "settings.toml").write_text(tomli_w.dumps(settings))
    arguments = "train", known, "-o", folder / "run", "--config", config
    return harness.measure(*arguments, source=source).seconds


def use(source, new, truth, folder):
    """Every further command's seconds."""
    out, checks, seconds = folder / "out", folder / "checks.csv", {}
    shutil.rmtree(out, ignore_errors=True)
    for table in folder.glob("*.*"):
        table.unlink()

    def step(key, *arguments):
        seconds[key] = harness.measure(*arguments, source=source).seconds

    step("predict", "predict", folder / "run", new, "-o", out)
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
    """The largest change of a count, estimate or limit, over the earlier interval's width."""
    earlier, later = pl.read_csv(before), pl.read_csv(after)
    both = earlier.join(later, ["sample", "label"], "full", coalesce=True).fill_null(0)
    width = (both["high"] - both["low"]).clip(1)
    return max(
        ((both[each] - both[f"{each}_right"]).abs() / width).max()
        for each in ("count", "estimate", "low", "high")
    )


def compare(commit, name, repeats, backbone):
    before, after = WORK / commit / name, WORK / "here" / name
    sides = (harness.source_of(commit), before), (harness.SOURCE, after)
    known, new, truth = write_inputs(name)
    earlier, later = (train(source, known, to, backbone) for source, to in sides)
    times = [[use(source, new, truth, to) for source, to in sides] for _ in range(repeats)]
    least = [pl.DataFrame(side).min().row(0, named=True) for side in zip(*times, strict=True)]
    ratios = {key: least[1][key] / least[0][key] for key in least[0]}
    return {
        "equal_predictions": all(
            (before / each).read_bytes() == (after / each).read_bytes() for each in PREDICTIONS
        ),
        "largest_change": {
            each: largest_change(before / f"{each}.csv", after / f"{each}.csv") for each in TABLES
        },
        "times_as_long": {"train": later / earlier, **ratios},
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("commit")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--backbone")
    given = parser.parse_args()
    figures = {
        name: compare(given.commit, name, given.repeats, given.backbone) for name in given.sets
    }
    harness.publish("same-answers", figures)
    if not all(each["equal_predictions"] for each in figures.values()):
        sys.exit("The predictions differ.")


if __name__ == "__main__":
    main()
