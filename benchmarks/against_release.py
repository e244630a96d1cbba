"""The default recipe beside that of an earlier commit, each by its own commands.

    python -m benchmarks.against_release COMMIT [zoolake] [speed]

`zoolake` trains on five folds of whole days, and scores all test answers together. `speed` trains
on planktonset, and then the two take turns to predict it as files and as IFCB bins; the best rate
of each counts. The earlier commit's models are kept for a rerun.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness, streams
from taxasieve import metrics

WORK = harness.WORK / "against-release"
FOLDS, TURNS, BINS = 5, 3, 8


def zoolake_folds():
    """Days are dealt out in their order. Every eighth of a fold's other days is for validation."""
    rows = harness.rows("zoolake")
    day = rows["time"].str.head(10).rank("dense").to_numpy()
    WORK.mkdir(parents=True, exist_ok=True)
    for fold in range(FOLDS):
        tested = day % FOLDS == fold
        validated = np.isin(day, np.unique(day[~tested])[fold::8])
        split = np.select([tested, validated], ["test", "val"], "train")
        rows.drop("time").with_columns(split=split).write_csv(path := WORK / f"zoolake-{fold}.csv")
        yield path


def zoolake(side, source):
    answers, run = [], WORK / side / "zoolake"
    for table in zoolake_folds():
        if not (kept := run.with_name(table.name)).exists() or source == harness.SOURCE:
            harness.measure("train", table, "-o", run, "--overwrite", source=source)
            pl.read_csv(run / "predictions.csv")["label", "prediction"].write_csv(kept)
        answers.append(pl.read_csv(kept))
    return pooled_scores(answers)


def pooled_scores(answers):
    truth, said = pl.concat(each["label", "prediction"] for each in answers)
    counts = metrics.counts(truth, said)
    return {"accuracy": (truth == said).mean(), "macro_f1": metrics.average(counts)}


def planktonset_run(side, source):
    run, labels = WORK / side / "planktonset", harness.labels("planktonset")
    if not (run / "metrics.json").exists() or source == harness.SOURCE:
        harness.measure("train", labels, "-o", run, "--overwrite", source=source)
    return run


def speed(sides):
    runs = {side: planktonset_run(side, source) for side, source in sides.items()}
    figures = {}
    for side, run in runs.items():
        scores = json.loads((run / "metrics.json").read_text())
        figures[side] = {name: scores[name] for name in ("accuracy", "macro_f1")}
    with tempfile.TemporaryDirectory() as bins:
        images = streams.decoded(streams.planktonset()["path"][: streams.ROIS])
        streams.write_bins(Path(bins), images, range(BINS))
        for name, inputs in (("files", harness.unpacked("planktonset") / "images"), ("bins", bins)):
            turns = [
                [streams.predict(runs[side], inputs, source=sides[side])["rate"] for side in sides]
                for _ in range(TURNS)
            ]
            before, now = np.max(turns, axis=0)
            figures[name] = {"before": before, "now": now, "times": now / before}
    return figures


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("commit")
    parser.add_argument("parts", nargs="*", default=["zoolake", "speed"])
    given = parser.parse_args()
    sides = {given.commit: harness.source_of(given.commit), "here": harness.SOURCE}
    if "zoolake" in given.parts:
        harness.publish("zoolake-against", {s: zoolake(s, source) for s, source in sides.items()})
    if "speed" in given.parts:
        harness.publish("speed-against", speed(sides))


if __name__ == "__main__":
    main()
