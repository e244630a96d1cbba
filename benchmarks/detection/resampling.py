"""Does Background Resampling need a trainable trunk? The same small task, frozen and fine-tuned.

    python -m benchmarks.detection.resampling

ResNet-18 without its last stage at 32 px, on the first two of sets.py, with capped targets.
Also: does phase 1 find look-alikes, here target images planted in the background?
"""

import numpy as np

from benchmarks import harness
from benchmarks.detection import sets
from taxasieve.studies.detection.trials import with_method
from taxasieve.training.data.splits import TRAIN

SMALL = {**harness.ON_RESNET["network"], "size": 32, "int8": False}
TRUNKS = {
    "frozen": {"network": SMALL},
    "fine-tuned": {
        "head": {"hidden": 0, "dropout": 0.0},
        "network": {
            **SMALL,
            "design": "plain",
            "fine_tuning": {"epochs": 50, "batch": 128, "rate": 1e-3, "frozen_stages": 1},
        },
    },
}
DETECTOR = {"target_cap": 300, "mining_epochs": 4}

trainer = sets.trainer(run="resnet")
figures = {}
for trunk, settings in TRUNKS.items():
    compared = []
    for chosen in map(sets.target_set, sets.REPORTED_SEEDS[:2]):
        config = chosen.config(detector=DETECTOR, **settings)
        trials = {
            method: sets.answers(trainer, with_method(config, method), chosen.subsets)
            for method in ("random", "hard")
        }
        compared.append(sets.at_equal_recall(chosen, trials))
        compared[-1]["hard"] |= sets.concentration(trials["hard"])
        print(trunk, chosen.targets, sets.means(compared[-1:]), flush=True)
    figures[trunk] = sets.means(compared)

chosen, rng = sets.target_set(0), np.random.default_rng(0)
subsets, others = chosen.subsets, trainer.image_set.codes(chosen.targets) < 0
planted = rng.permutation(np.flatnonzero(~others & (subsets == TRAIN)))[:40]
items = sets.planktonset().with_columns(sets.planktonset()["label"].clone().scatter(planted, None))
config = with_method(chosen.config(detector=DETECTOR, **TRUNKS["frozen"]), "hard")
trial = sets.answers(sets.trainer(items, "resnet"), config, subsets)
found = np.isin(trial["background"], planted)
ranks = (-trial["weight"]).argsort().argsort()[found] / len(found)
figures["planted"] = {
    "median_rank": np.median(ranks),
    "in_top_5_percent": (ranks < 0.05).mean(),
    "planted_kept": trial["kept"][found].mean(),
    "all_kept": trial["kept"].mean(),
}
harness.publish("detection_resampling", figures)
