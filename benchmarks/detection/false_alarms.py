"""The default detector against the paper's, on five sets of four targets with classes withheld.

    python -m benchmarks.detection.false_alarms pws-season
    python -m benchmarks.detection.false_alarms planktonset WEIGHTS

The shipped trunk knows planktonset's classes, so there it takes one that was pretrained without the
withheld ones. Run it without WEIGHTS for their names. A rerun reuses the finished trials.
"""

import sys

import polars as pl

from benchmarks import harness
from benchmarks.detection import sets
from taxasieve.studies.detection.trials import with_method
from taxasieve.training.config import SIEVENET

source, *weights = sys.argv[1:]
season = source == "pws-season"
every = sets.season_sets() if season else list(map(sets.target_set, sets.REPORTED_SEEDS))
items = every[0].items
if not season and not weights:
    withheld = {name for each in every for name in items["label"].filter(each.novel)}
    sys.exit(f"Pretrain with --without {' '.join(sorted(withheld))}")
ours = {"network": {"backbone": SIEVENET, "weights": weights[0] if weights else None}}
trainer, resnet = sets.trainer(items, None), sets.trainer(items, None if season else "resnet")

compared = []
for chosen in every:
    default = chosen.config(**ours)
    blind = items.with_columns(pl.when(pl.col("label").is_in(chosen.targets)).then("label"))
    methods = {
        "default": (trainer, default),
        "no-distance": (trainer, chosen.config(**ours, detector={"distance": 0})),
        "unlabelled": (sets.trainer(blind, None), default),
        "random": (trainer, with_method(default, "random")),
        "hard": (trainer, with_method(default, "hard")),
        "resnet-random": (resnet, with_method(chosen.config(**harness.ON_RESNET), "random")),
    }
    trials = {name: sets.answers(*each, chosen.subsets) for name, each in methods.items()}
    compared.append(sets.at_equal_recall(chosen, trials))
    compared[-1]["hard"] |= sets.concentration(trials["hard"])
    print(chosen.targets, sets.means(compared[-1:]), flush=True)

mean = sets.means(compared)
ratios = {
    name: round(mean["default"][name] / mean["resnet-random"][name], 3)
    for name in ("novel_accepted", "known_accepted")
}
harness.publish(f"detection-{source}", {"equal_recall": mean, "default_to_resnet_random": ratios})
