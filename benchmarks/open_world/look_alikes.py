"""Counts of stream invertebrates, where the new taxa often resemble known ones.

    python -m benchmarks.open_world.look_alikes [--dev]

A quarter of the classes are left out of training. The specimens that were not learnt are dealt into
samples with very uneven mixes, of which every second has none of those classes. The samples are
scored as the months of counts.py.
"""

import logging
import sys
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.open_world.counts import measure
from benchmarks.open_world.splits import Split

SAMPLES, _LEARNT = 8, 0.5


@dataclass(frozen=True)
class Dealt(Split):
    seed: int = 0

    @property
    def by(self) -> str:
        return "month"

    def rows(self, which: pl.Expr) -> pl.DataFrame:
        """One image of each specimen. Those that are learnt have no time."""
        rows = harness.rows("benthic").unique("specimen", keep="first", maintain_order=True)
        rng, labels = np.random.default_rng(self.seed), rows["label"].rank("dense").to_numpy() - 1
        classes = labels.max() + 1
        new = rng.permutation(classes) < classes // 4
        shares = rng.dirichlet(np.full(SAMPLES, 0.4), classes) + 1e-9
        shares[new, ::2] = 0
        months = [1 + rng.choice(SAMPLES, p=shares[each] / shares[each].sum()) for each in labels]
        met = new[labels] | (rng.random(len(labels)) > _LEARNT)
        times = [
            datetime(2020, x, 1, tzinfo=UTC) if m else None
            for x, m in zip(months, met, strict=True)
        ]
        return rows.select("image", "label", time=pl.Series(times)).filter(which)


def dealt(seed):
    timed = pl.col("time").is_not_null()
    return Dealt(f"benthic-{seed}", "benthic", ~timed, timed, seed=seed)


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    dev = "--dev" in sys.argv
    splits = [dealt(100 * dev + seed) for seed in range(2)]
    figures = {each.name: measure(each, checks=())["no checks"] for each in splits}
    harness.publish("look-alikes" + "-dev" * dev, figures)
