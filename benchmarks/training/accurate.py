"""The `accurate` recipe on a given split, from no cache. Further arguments go to `train`.

python -m benchmarks.training.accurate planktonset --minutes 15
python -m benchmarks.training.accurate lifewatch --minutes 30

zoolake has the five folds of against_release.py, whose test answers are scored together. A rerun
keeps the finished folds.
"""

import shutil
import sys

import polars as pl

from benchmarks import harness
from benchmarks.against_release import pooled_scores, zoolake_folds
from benchmarks.training.quick import scores

name, *options = sys.argv[1:]
run, options = harness.WORK / f"accurate-{name}", ("--recipe", "accurate", *options)
if name == "zoolake":
    folds = {table: run / table.stem for table in zoolake_folds()}
    for table, fold in folds.items():
        if not (fold / "metrics.json").exists():
            harness.measure("train", table, "-o", fold, *options)
    figures = pooled_scores([pl.read_csv(each / "predictions.csv") for each in folds.values()])
else:
    shutil.rmtree(run, ignore_errors=True)
    cost = harness.measure("train", harness.labels(name), "-o", run, *options)
    figures = scores(run) | vars(cost)
harness.publish(run.name, figures)
