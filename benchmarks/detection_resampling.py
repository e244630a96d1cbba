"""Does Background Resampling need a trainable trunk? The same small task, frozen and fine-tuned.

    python benchmarks/detection_resampling.py

ResNet-18 without its last stage at 32 px, on 4,000 background images and 4 targets of at most 300.
Also: does phase 1 find look-alikes, here target images planted in the background?
"""

import detection_sets as sets
import harness
import numpy as np

from taxasieve.stats.splits import TRAIN, UNUSED, VAL
from taxasieve.training.corpus import Corpus
from taxasieve.training.workbench import Workbench
from taxasieve.workflows.detection_trials import with_method

SMALL = {"size": 32, "int8": False}
TRUNKS = {
    "frozen": {"network": SMALL},
    "fine-tuned": {
        "head": {"hidden": 0, "dropout": 0.0},
        "network": {
            **SMALL,
            "design": "plain",
            "fine_tuning": {"epochs": 12, "batch": 128, "rate": 1e-3, "frozen_stages": 1},
        },
    },
}
DETECTOR = {"target_cap": 300, "mining_epochs": 8}

bench = sets.workbench()
chosen, rng = sets.target_set(0), np.random.default_rng(0)
sides, others = chosen.sides.copy(), bench.corpus.codes(chosen.targets) < 0
for side, count in ((TRAIN, 4000), (VAL, 200)):
    sides[rng.permutation(np.flatnonzero(others & (sides == side)))[count:]] = UNUSED

figures = {}
for trunk, settings in TRUNKS.items():
    config = chosen.config(detector=DETECTOR, **settings)
    trials = {
        method: sets.answers(bench, with_method(config, method), sides)
        for method in ("random", "hard")
    }
    figures[trunk] = sets.at_equal_recall(chosen, trials)
    figures[trunk]["hard"] |= sets.concentration(trials["hard"])

planted = rng.permutation(np.flatnonzero(~others & (sides == TRAIN)))[:40]
items = sets.planktonset().with_columns(sets.planktonset()["label"].clone().scatter(planted, None))
config = with_method(chosen.config(detector=DETECTOR, **TRUNKS["frozen"]), "hard")
trial = sets.answers(Workbench(Corpus.of(items), bench.cache, bench.threads), config, sides)
found = np.isin(trial["background"], planted)
ranks = (-trial["weight"]).argsort().argsort()[found] / len(found)
figures["planted"] = {
    "median_rank": np.median(ranks),
    "in_top_5_percent": (ranks < 0.05).mean(),
    "planted_kept": trial["kept"][found].mean(),
    "all_kept": trial["kept"].mean(),
}
harness.publish("detection_resampling", figures)
