"""What the search for repeated views finds in each set, with its specimens and split hidden.

`leaked` is the share of test images whose animal is also trained on, over 20 splits.

    python -m benchmarks.training.repeated_views [SET...]
"""

import sys
import time

import numpy as np
import polars as pl

from benchmarks import harness
from taxasieve.core.threads import allowed_cores
from taxasieve.training.config import Config
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.repeated_views.finding import find_repeated_views
from taxasieve.training.data.splits import TEST, TRAIN
from taxasieve.training.data.subsets import choose_subsets

ANIMALS = {"fishcam": r"(\d{8}_\d{6})", "benthic": r"/(s\d+)_"}
SETS = (*ANIMALS, "planktonset", "lifewatch-sample", "zoolake", "pws-season")
NUMBERED = pl.format("{}/{}.jpg", "label", pl.int_range(pl.len()))


def hidden(name):
    data = harness.unpacked(name) / "images" if name == "fishcam" else harness.labels(name)
    items = load_labelled(Config(data=str(data), find_specimens=False), allowed_cores()).items
    animal = pl.col("id").str.extract(ANIMALS.get(name, "(.+)"))
    return items.with_columns(pl.when(False).then(pl.col("specimen", "split")), animal=animal)


def leaked(items):
    shares = []
    for seed in range(20):
        subsets = choose_subsets(items, Config(seed=seed)).subsets
        tested, trained = (items["animal"].filter(subsets == each) for each in (TEST, TRAIN))
        shares.append(tested.is_in(trained.implode()).mean())
    return round(np.mean(shares), 3)


def searched(items):
    start = time.process_time()
    found = find_repeated_views(items, allowed_cores())
    figures = {"cpu_seconds": round(time.process_time() - start, 1), "rule": found.rule}
    figures |= {"animals": items["animal"].n_unique()}
    figures |= {"groups": found.items["specimen"].drop_nulls().n_unique()}
    if figures["animals"] < items.height:
        figures |= {"leaked_without": leaked(items), "leaked": leaked(found.items)}
    return figures


def main():
    figures = {}
    for name in sys.argv[1:] or SETS:
        figures[name] = searched(items := hidden(name))
        if name in ANIMALS:
            figures[f"{name}, numbered"] = searched(items.with_columns(id=NUMBERED))
        elif items["time"].count():
            untimed = items.with_columns(pl.when(False).then("time"))
            figures[f"{name}, without times"] = searched(untimed)
    harness.publish("repeated-views", figures)


if __name__ == "__main__":
    main()
