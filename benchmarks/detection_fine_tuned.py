"""Does Background Resampling need a trainable trunk? The same small task, frozen and fine-tuned.

    python benchmarks/detection_fine_tuned.py [SETS]

ResNet-18 without its last stage at 32 px, on 4,000 background images and 4 targets of at most 300.
"""

import sys

import detection_sets as sets
import harness
import numpy as np

from taxasieve.stats.splits import TRAIN, UNUSED, VAL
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
bench = sets.workbench(sets.FOLDER / "cache")
figures = {}
for trunk, settings in TRUNKS.items():
    results = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 2):
        chosen = sets.target_set(seed)
        sides, rng = chosen.sides.copy(), np.random.default_rng(seed)
        others = bench.corpus.codes(chosen.targets) < 0
        for side, count in ((TRAIN, 4000), (VAL, 200)):
            sides[rng.permutation(np.flatnonzero(others & (sides == side)))[count:]] = UNUSED
        config = chosen.config(detector={"target_cap": 300, "mining_epochs": 8}, **settings)
        tables = {
            method: sets.answers(bench, with_method(config, method), sides)
            for method in ("random", "hard", "mixed")
        }
        results.append(sets.at_equal_recall(chosen, tables))
        results[-1]["hard"] |= sets.concentration(tables["hard"])
        print(trunk, chosen.targets, sets.means(results[-1:]), flush=True)
    figures[trunk] = sets.means(results)
harness.publish("detection_fine_tuned", figures)
