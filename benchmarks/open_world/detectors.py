"""The default detector against Outlier Exposure, each at its own threshold for a recall of 0.95.

    python -m benchmarks.open_world.detectors [--dev] [SET...] [METHOD...]

The five sets of four targets, their withheld classes and their splits are those that
`study detection` draws. Each method is trained by `train`, on the same network, and its saved model
answers the test images through `predict`. A target is found only under its own name. A rerun
reuses the finished predictions.
"""

import logging
import sys

import numpy as np
import polars as pl

import taxasieve
from benchmarks import harness
from benchmarks.detection import sets
from benchmarks.training import instruments
from taxasieve.store.items import SPLITS
from taxasieve.studies.detection import trials
from taxasieve.studies.detection.rounds import draw_rounds
from taxasieve.training.config import DINOV2, SIEVENET
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.recipes import resolve

NETWORKS = {
    "zoolake": {"backbone": SIEVENET},
    "benthic": {"backbone": DINOV2, "size": 112},
    "pws-season": {"backbone": SIEVENET},
}
METHODS, SETS, DEV_SEED = ("default", "random", "all", "hard"), 5, 100


def laid_out(source, items, layout):
    """The images that a round uses, with its split."""
    names = dict(zip((TRAIN, VAL, TEST), SPLITS, strict=True))
    return items.select(
        "label",
        "specimen",
        "time",
        image=f"{harness.labels(source).parent.resolve()}/" + pl.col("id"),
        split=pl.Series(layout.subsets).replace_strict(names, default=None),
        novel=pl.Series(layout.novel),
    ).drop_nulls("split")


def predicted(table, settings, out):
    """The test rows with their `prediction`. All runs share one folder, and so its features."""
    test, home = table.filter(split="test"), out.parent
    if not (out / "predictions.csv").exists():
        home.mkdir(parents=True, exist_ok=True)
        table.drop("novel").write_csv(home / "labels.csv")
        test.select("image").write_csv(home / "test.csv")
        taxasieve.train(home / "labels.csv", home / "run", config=settings, overwrite=True)
        taxasieve.predict(home / "run", home / "test.csv", out, overwrite=True)
    answers = taxasieve.Results.open(out).table().select("prediction", image="id")
    return test.join(answers, "image", "left", validate="1:1")


def scored(rows, targets):
    own, accepted = pl.col("label").is_in(targets), pl.col("prediction").is_in(targets)
    return rows.select(
        recall=(pl.col("prediction") == pl.col("label")).filter(own).mean(),
        targets_accepted=accepted.filter(own).mean(),
        unseen_accepted=accepted.filter("novel").mean(),
        known_accepted=accepted.filter(~pl.col("novel") & ~own).mean(),
        unanswered=pl.col("prediction").null_count(),
    ).row(0, named=True)


def measure(source, seed, methods):
    items, base, found = (
        instruments.checked(source),
        {"seed": seed, "network": NETWORKS[source]},
        [],
    )
    for number, each in enumerate(draw_rounds(items, resolve(None, base), SETS, 1).rounds):
        table, targets = laid_out(source, items, each.layout), list(each.config.detector.targets)
        found.append({})
        for method in methods:
            settings = base | {"detector": {"targets": targets, **trials.METHODS[method][1]}}
            out = sets.FOLDER / f"{source}-{seed}" / f"{number}-{method}"
            found[-1][method] = scored(predicted(table, settings, out), targets)
        print(source, targets, sets.means(found[-1:]), flush=True)
    recalls = np.round([each[methods[0]]["recall"] for each in found], 3).tolist()
    return sets.means(found) | {f"recalls_of_{methods[0]}": recalls}


def _named(choices):
    return [each for each in choices if each in sys.argv] or list(choices)


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    dev = "--dev" in sys.argv
    figures = {each: measure(each, DEV_SEED * dev, _named(METHODS)) for each in _named(NETWORKS)}
    harness.publish("open-world-detectors" + "-dev" * dev, figures)
