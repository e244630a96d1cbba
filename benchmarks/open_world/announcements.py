"""Replays a later season month by month, and looks at what `predict` announces as new.

    python -m benchmarks.open_world.announcements [--dev]

A new class is announced once it is more than half of a group. It is late by the months since it
had 15 images, the fewest for a group. An announcement is false if most of its group is of known
classes. One that stands for several months counts once, under its commonest label.
"""

import logging
import sys
import tempfile
from pathlib import Path

import polars as pl

import taxasieve
from benchmarks.harness import publish
from benchmarks.open_world.splits import DEV, REPORTED
from taxasieve.prediction.newcomers import new_groups
from taxasieve.store.results import open_results

LARGE, ANNOUNCEABLE = 50, 15
MONTH = (pl.col("time").dt.year() * 12 + pl.col("time").dt.month()).alias("month")


def replay(split, scratch):
    truth, run = split.predicted().with_columns(MONTH).sort("time"), split.folder / "run"
    classes = taxasieve.Model.load(run).classes
    announced, false, mixed = {}, set(), set()
    for month in truth["month"].unique().sort():
        so_far = truth.filter(pl.col("month") <= month)
        table = so_far.select("time", image="id", sample=pl.col("time").dt.date())
        table.write_csv(scratch / "so-far.csv")
        taxasieve.predict(run, scratch / "so-far.csv", scratch / "out")
        for group in new_groups(open_results(scratch / "out")):
            labels = truth.filter(pl.col("id").is_in(group.ids.implode()))["label"]
            commonest = labels.mode().sort()[0]
            if labels.is_in(classes).mean() > 0.5:
                false.add(commonest)
            elif (labels == commonest).mean() > 0.5:
                announced.setdefault(commonest, month)
            else:
                mixed.add(commonest)
    new = truth.filter(~pl.col("label").is_in(classes), pl.len().over("label") >= LARGE)
    due = new.group_by("label").agg(pl.col("month").get(ANNOUNCEABLE - 1)).sort("label")
    late = {name: announced[name] - month for name, month in due.rows() if name in announced}
    return {
        "new_classes": due.height,
        "months_late": late,
        "missed": [name for name in due["label"] if name not in late],
        "smaller_ones_announced": sorted(announced.keys() - late.keys()),
        "mixed_but_new": sorted(mixed),
        "false": sorted(false),
    }


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    figures, dev = {}, "--dev" in sys.argv
    for split in DEV if dev else REPORTED:
        with tempfile.TemporaryDirectory() as scratch:
            figures[split.name] = replay(split, Path(scratch))
    publish("open-world-announcements" + "-dev" * dev, figures)
