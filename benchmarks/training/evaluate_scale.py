"""The time and memory of `evaluate` on simulated predictions with 100 score columns.

python -m benchmarks.training.evaluate_scale [ROWS]     (default 1,000,000, against a tenth of that)
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import WORK, measure, publish

CLASSES = [f"taxon_{number:03}" for number in range(100)]
BLOCK = 10_000


def write_table(path, rows, views):
    """A long-tailed CSV in which each specimen has `views` images."""
    rng = np.random.default_rng(0)
    mix = 1 / np.arange(1, len(CLASSES) + 1)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK):
            truth = rng.choice(len(CLASSES), BLOCK // views, p=mix / mix.sum()).repeat(views)
            logits = rng.standard_normal((BLOCK, len(CLASSES)), np.float32)
            logits[np.arange(BLOCK), truth] += 3.3
            scores = np.exp(2 * logits)
            scores /= scores.sum(axis=1, keepdims=True)
            number = pl.int_range(start, start + BLOCK)
            table = pl.DataFrame(scores, [f"score_{name}" for name in CLASSES]).with_columns(
                id=pl.format("images/{}.png", number),
                specimen=pl.format("animal_{}", number // views),
                label=pl.Series(CLASSES).gather(truth),
                prediction=pl.Series(CLASSES).gather(scores.argmax(axis=1)),
            )
            file.write(table.write_csv(include_header=start == 0, float_precision=6).encode())


def main(rows=1_000_000):
    WORK.mkdir(parents=True, exist_ok=True)
    figures = {"rows": rows}
    for views in (1, 10):
        costs = []
        for size in (rows // 10, rows):
            with tempfile.TemporaryDirectory(dir=WORK) as scratch:
                write_table(Path(scratch, "table.csv"), size, views)
                costs.append(
                    measure("evaluate", Path(scratch, "table.csv"), "-o", f"{scratch}/out")
                )
        figures[f"{views} images a specimen"] = {
            "seconds_small": costs[0].seconds,
            "seconds_large": costs[1].seconds,
            "time_ratio (at most 12)": costs[1].seconds / costs[0].seconds,
            "peak_gib (under 2)": costs[1].peak_gib,
        }
    publish("evaluate_scale", figures)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
