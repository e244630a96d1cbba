"""Checks that this checkout answers as an earlier commit does, and takes no longer.

    python -m benchmarks.same_answers COMMIT [--trainings N] [--repeats N] [--sets NAME...]
        [--backbone NAME]

Both train without test images, which are predicted instead. Name a backbone if their defaults
differ. The two models must give each image the same name. Then both commits use the earlier one's
model: they predict, count by every method, and count again after an audit. The script fails if a
byte of those predictions differs. The two take turns at each command, and change places at each
repeat. The times are the quartiles of those pairs' ratios. Comparing with HEAD shows how much of
that is noise.
"""

import argparse
import shutil
import sys
from collections import defaultdict

import numpy as np
import polars as pl
import tomli_w

from benchmarks import harness

WORK = harness.WORK / "same-answers"
SETTINGS = WORK / "settings.toml"
SETS = ("planktonset", "pws-season", "benthic")
METHODS = ("raw", "summed", "sharpened", "cautious", "blend", "corrected")
TABLES = ("counts", *METHODS, "audited")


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


def commands(folder, model, new, truth):
    """The name and the arguments of each command after the training, to be run as they come."""
    out, checks = folder / "out", folder / "checks.csv"
    shutil.rmtree(out, ignore_errors=True)
    for table in folder.glob("*.*"):
        table.unlink()
    yield "predict", ("predict", model, new, "-o", out)
    shutil.copyfile(out / "predictions.csv", folder / "predicted.csv")  # Checks change the marks.
    yield "count", ("count", out, "-o", folder / "counts.csv")
    for each in METHODS:
        yield f"count {each}", ("count", out, "-o", folder / f"{each}.csv", "--method", each)
    yield "audit", ("audit", out, "--draw", 200, "--seed", 0, "-o", checks)
    drawn = pl.read_csv(checks).select("id")
    drawn.join(truth.select("label", id="image"), "id").write_csv(checks)
    yield "answers", ("audit", out, "--answers", checks)
    yield "count audited", ("count", out, "-o", folder / "audited.csv")


def largest_change(before, after):
    """The largest change of an estimate, and of a limit, over the earlier interval's width."""
    earlier, later = pl.read_csv(before), pl.read_csv(after)
    exact = "sample", "label", "count"
    assert earlier.select(exact).equals(later.select(exact)), f"{before} differs from {after}."
    width = (earlier["high"] - earlier["low"]).clip(1)
    estimate, *limits = (
        ((earlier[x] - later[x]).abs() / width).max() for x in ("estimate", "low", "high")
    )
    other = earlier["method"].ne_missing(later["method"]).sum()
    return f"estimate {estimate:.3f}, limit {max(limits):.3f}, {other} rows by another method"


def same_names(before, after):
    earlier, later = (pl.read_csv(each / "predictions.csv") for each in (before, after))
    return earlier["id", "prediction"].equals(later["id", "prediction"])


def compare(commit, name, trainings, repeats):
    sources = harness.source_of(commit), harness.SOURCE
    folders = before, after = WORK / commit / name, WORK / "here" / name
    known, new, truth = write_inputs(name)
    wall, cpu = defaultdict(list), defaultdict(list)

    def take_turns(key, arguments):
        order = (1, 0) if len(wall[key]) % 2 else (0, 1)
        cost = {side: harness.measure(*arguments[side], source=sources[side]) for side in order}
        wall[key].append(cost[1].seconds / cost[0].seconds)
        cpu[key].append(cost[1].cpu_seconds / cost[0].cpu_seconds)

    for _ in range(trainings):
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        train = [("train", known, "-o", each / "run", "--config", SETTINGS) for each in folders]
        take_turns("train", train)
    for _ in range(repeats):
        steps = [commands(folder, before / "run", new, truth) for folder in folders]
        for (key, earlier), (_, later) in zip(*steps, strict=True):
            take_turns(key, (earlier, later))
        own = [("predict", x / "run", new, "-o", x / "own", "--overwrite") for x in folders]
        take_turns("predict with its own model", own)
    first, second = ((each / "predicted.csv").read_bytes() for each in folders)
    return {
        "equal_predictions": first == second,
        "equal_names": all(same_names(before / x, after / x) for x in ("run", "own")),
        "largest_change": {
            each: largest_change(before / f"{each}.csv", after / f"{each}.csv") for each in TABLES
        },
        "times_as_long": {key: quartiles(ratios) for key, ratios in wall.items()},
        "times_the_cpu_seconds": {key: quartiles(ratios) for key, ratios in cpu.items()},
    }


def quartiles(ratios):
    return " ".join(f"{each:.2f}" for each in np.quantile(ratios, (0.25, 0.5, 0.75)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("commit")
    parser.add_argument("--trainings", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=6)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--backbone")
    given = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    network = {"backbone": given.backbone} if given.backbone else {}
    SETTINGS.write_text(tomli_w.dumps({"split": {"test": 0}, "network": network}))
    figures = {}
    for name in given.sets:
        figures[name] = compare(given.commit, name, given.trainings, given.repeats)
        harness.publish("same-answers", figures)
    if not all(each["equal_predictions"] and each["equal_names"] for each in figures.values()):
        sys.exit("The predictions differ.")


if __name__ == "__main__":
    main()
