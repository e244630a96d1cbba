"""The default detector against the paper's.

    python benchmarks/detection.py

Five sets of four targets on planktonset, with thirteen novel classes withheld from each.
"unlabelled" is the default without the background's labels. A rerun reuses the finished trials.
"""

import detection_sets as sets
import harness
import numpy as np
import polars as pl

from taxasieve.studies.detection.trials import with_method

trainer = sets.trainer()

compared = []
for seed in sets.REPORTED_SEEDS:
    chosen = sets.target_set(seed)
    trials = {
        method: sets.answers(trainer, with_method(chosen.config(), method), chosen.subsets)
        for method in ("default", "background-class", "random", "hard")
    }
    labels = pl.when(pl.col("label").is_in(chosen.targets)).then("label")
    blind = sets.trainer(sets.planktonset().with_columns(labels))
    trials["unlabelled"] = sets.answers(blind, chosen.config(), chosen.subsets)
    compared.append(sets.at_equal_recall(chosen, trials))
    compared[-1]["hard"] |= sets.concentration(trials["hard"])
    print(chosen.targets, sets.means(compared[-1:]), flush=True)

mean = sets.means(compared)
ratios = {
    f"default_to_{method}": {
        name: np.round(mean["default"][name] / mean[method][name], 3)
        for name in ("novel_accepted", "known_accepted")
    }
    for method in ("random", "hard")
}
harness.publish("detection", {"equal_recall": mean, **ratios})
