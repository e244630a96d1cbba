"""The default recipe beside single networks on every instrument. A new default must pass this.

    python -m benchmarks.training.instruments [CASE...] [--settings NAME...]

Each case is trained with 10 and with 100 images a class, and with all. It fails if, averaged over
those, an instrument's macro F1 is below its floor. A rerun reuses what still applies. All of
LifeWatch is the case `lifewatch`, which runs only if it is named.
"""

import argparse
import sys
from collections import Counter
from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl

from benchmarks import harness
from taxasieve import metrics
from taxasieve.core.files import digest
from taxasieve.core.threads import allowed_cores
from taxasieve.imaging.image_set import ImageSet
from taxasieve.store.pooling import INDIVIDUAL, mean_scores, numbered
from taxasieve.studies.store import Trials
from taxasieve.training.choosing import choose_networks
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.config import SIEVENET
from taxasieve.training.cross_fitting import finished
from taxasieve.training.data import sampling
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED, VAL
from taxasieve.training.data.subsets import choose_subsets, grouping
from taxasieve.training.overlap import pretrained_on
from taxasieve.training.recipes import resolve
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import trunk_name

FOLDER = harness.WORK / "instruments"
# The mean macro F1 that the default must keep: a little below what it has.
FLOORS = {
    "pws-by-day": 0.445,
    "pws-later": 0.255,
    "fishcam": 0.59,
    "benthic": 0.81,
    "zoolake": 0.735,
    "planktonset": 0.62,
    "lifewatch-sample": 0.76,
}
CAPS = {"10": 10, "100": 100, "all": 10**9}
SETTINGS = {
    "default": {},
    "sievenet": {"network": {"backbone": SIEVENET}},
    "fast": {"recipe": "fast"},
    "resnet": harness.ON_RESNET,
}
SUMMER = datetime(2016, 6, 12, tzinfo=UTC)


@cache
def checked(source):
    if not (path := FOLDER / f"{source}.parquet").exists():
        if source == "fishcam":
            options = {"data": harness.unpacked(source) / "images", "specimen": r"(\d{8}_\d{6})"}
        else:
            options = {"data": harness.labels(source)}
        FOLDER.mkdir(parents=True, exist_ok=True)
        load_labelled(resolve(None, options), allowed_cores()).items.write_parquet(path)
    return pl.read_parquet(path)


def splits(case):
    """The images, and splits whose test parts do not overlap: by day, by fish, or as given."""
    items = checked("pws-season" if case.startswith("pws") else case)
    if case == "pws-later":
        return items, [np.where(items["time"] < SUMMER, TRAIN, TEST)]
    if case in ("pws-by-day", "zoolake", "fishcam"):
        return items, grouping(items).folds(5, 0, seed=0)
    return items, [choose_subsets(items, resolve(None, {})).subsets]


def capped(labels, subsets, cap):
    """Also keeps no more validation images than a user with that many labels would have."""
    subsets, rng = subsets.copy(), np.random.default_rng(0)
    for subset, most in ((TRAIN, cap), (VAL, cap // 7)):
        rows = np.flatnonzero(subsets == subset)
        if len(rows):
            subsets[np.delete(rows, sampling.capped(labels[rows], most, rng))] = UNUSED
    return subsets


def predicted(trainer, config, subsets):
    """The test images' answers, those of their specimens, and the networks that gave them."""
    images, store = trainer.image_set, Trials(FOLDER, overwrite=True)
    trunk = trunk_name(config.network, config.seed, images.colour)
    name = digest(trunk, config.model_dump(), images.keys.tobytes(), subsets.tobytes(), "specimens")
    if (result := store.load(name)) is None:
        trial = choose_networks(trainer, config, subsets)
        model = fit_classifier(trainer, trial.config, subsets)
        model = finished(model, trainer, trial.config, subsets)
        answers, classes = model.answers(np.flatnonzero(subsets == TEST)), np.array(model.classes)
        who = numbered(images.items.filter(subsets == TEST).select(INDIVIDUAL).to_series())
        pooled = mean_scores(who, answers.probabilities).argmax(1)
        first = np.unique(who, return_index=True)[1]
        result = {
            "names": classes[answers.predicted],
            "right": classes[pooled] == images.items["label"].to_numpy()[subsets == TEST][first],
            "chosen": np.array([str(trial.chosen or config.network.backbone)]),
        }
        store.save(name, result)
    return result["names"], result["right"], result["chosen"]


def measured(case, wanted):
    items, every = splits(case)
    labels, figures = items["label"].to_numpy().astype(str), {}
    truth = np.concatenate([labels[each == TEST] for each in every])
    for name in wanted:
        # The features of the other benchmarks' runs serve, where there are any.
        runs = {"planktonset": name.replace("default", "quick"), "lifewatch": "accurate-lifewatch"}
        cache = harness.WORK / runs.get(case, FOLDER.name)
        trainer = Trainer(ImageSet.of(items), cache / "cache", allowed_cores(), reuse=True)
        config = resolve(SETTINGS[name], {}, choosing=True)
        for size, cap in reversed(CAPS.items()):
            found = [predicted(trainer, config, capped(labels, s, cap)) for s in every]
            said, right, chosen = map(np.concatenate, zip(*found, strict=True))
            scores = {
                "accuracy": (truth == said).mean(),
                "macro_f1": metrics.average(metrics.counts(truth, said)),
                "specimen_accuracy": right.mean(),
            }
            scores = {key: round(float(value), 3) for key, value in scores.items()}
            figures.setdefault(name, {})[size] = scores | {"chosen": Counter(chosen.tolist())}
        print(case, name, figures[name], flush=True)
    return figures | {"pretrained_on": bool(pretrained_on(items, resolve(None, {})).any())}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(FLOORS))
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    given = parser.parse_args()
    wanted = dict.fromkeys(["default", *given.settings])
    figures = {case: measured(case, wanted) for case in given.cases}
    harness.publish("instruments", figures)
    means = {c: np.mean([s["macro_f1"] for s in f["default"].values()]) for c, f in figures.items()}
    if failed := {
        case: round(mean, 3) for case, mean in means.items() if mean < FLOORS.get(case, 0)
    }:
        sys.exit(f"The default is below its floor on {failed}.")


if __name__ == "__main__":
    main()
