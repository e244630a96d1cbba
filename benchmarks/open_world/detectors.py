"""The default detector against Outlier Exposure, each at its own threshold for a recall of 0.95.

    python -m benchmarks.open_world.detectors [--dev] [SET...]

The five sets of four targets, their withheld classes and their splits are those that
`study detection` draws. All methods share one network. A target is found only under its own name.
A rerun reuses the finished trials.
"""

import sys

import numpy as np

from benchmarks.detection import sets
from benchmarks.harness import publish
from benchmarks.training import instruments
from taxasieve.studies.detection.rounds import draw_rounds
from taxasieve.studies.detection.trials import with_method
from taxasieve.training.config import DINOV2, SIEVENET
from taxasieve.training.recipes import resolve

NETWORKS = {
    "zoolake": {"backbone": SIEVENET},
    "benthic": {"backbone": DINOV2, "size": 112},
    "pws-season": {"backbone": SIEVENET},
}
METHODS, SETS, DEV_SEED = ("default", "random", "all", "hard"), 5, 100


def scored(trial, truth, novel):
    targets = truth.max() + 1
    truth, novel, said = truth[trial["rows"]], novel[trial["rows"]], trial["predicted"]
    own, accepted = truth >= 0, said < targets
    return {
        "recall": (said == truth)[own].mean(),
        "targets_accepted": accepted[own].mean(),
        "unseen_accepted": accepted[novel].mean(),
        "known_accepted": accepted[~novel & ~own].mean(),
    }


def measure(source, seed):
    items, found = instruments.checked(source), []
    trainer, base = sets.trainer(items, None), {"seed": seed, "network": NETWORKS[source]}
    for each in draw_rounds(items, resolve(None, base), SETS, 1).rounds:
        truth, (subsets, novel) = trainer.image_set.codes(each.config.detector.targets), each.layout
        trials = {x: sets.answers(trainer, with_method(each.config, x), subsets) for x in METHODS}
        found.append({name: scored(trial, truth, novel) for name, trial in trials.items()})
        print(source, each.config.detector.targets, sets.means(found[-1:]), flush=True)
    recalls = np.round([each["default"]["recall"] for each in found], 3).tolist()
    return sets.means(found) | {"recalls_of_the_default": recalls}


if __name__ == "__main__":
    dev, named = "--dev" in sys.argv, [each for each in NETWORKS if each in sys.argv]
    figures = {source: measure(source, DEV_SEED * dev) for source in named or NETWORKS}
    publish("open-world-detectors" + "-dev" * dev, figures)
