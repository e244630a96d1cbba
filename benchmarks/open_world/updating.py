"""What `update` gains after 300 random checks of a later season.

    python -m benchmarks.open_world.updating [--dev] [SPLIT...]

The accuracy and the marks are those of the images that were not checked. The counts are scored as
in counts.py, over the first model's taxa and against its raw error.
"""

import logging
import sys

import polars as pl

import taxasieve
from benchmarks.counting.season_counts import audited
from benchmarks.harness import publish
from benchmarks.open_world.counts import marks, scored
from benchmarks.open_world.splits import DEV, REPORTED
from taxasieve.store.results import open_results
from taxasieve.store.review.decisions import Decisions

CHECKS, DRAWS = 300, 2


def measure(split):
    truth, first = split.predicted(), split.folder / "out"
    classes = open_results(first).manifest.classes
    raw = scored(split.by, classes, first, truth)["raw_error"].item()

    def before_and_after(out, truth):
        taxasieve.update(out, updated := out.with_name("updated"), by=split.by)
        rest = truth.filter(~pl.col("id").is_in(Decisions(out).decided_ids()))
        return pl.concat(
            scored(split.by, classes, each, truth)
            .hstack(marks(classes, each, rest))
            .with_columns(error=pl.col("error") * pl.col("raw_error") / raw, when=pl.lit(when))
            for when, each in (("before", out), ("after", updated / "out"))
        )

    runs = pl.concat(audited(before_and_after, first, truth, CHECKS, seed) for seed in range(DRAWS))
    means = runs.group_by("when", maintain_order=True).agg(pl.all().mean().round(3))
    return {row.pop("when"): row for row in means.to_dicts()}


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    splits = DEV if (dev := "--dev" in sys.argv) else REPORTED
    splits = [each for each in splits if each.name in sys.argv] or splits
    publish("open-world-updating" + "-dev" * dev, {each.name: measure(each) for each in splits})
