"""The default detector against the paper's, and the recall that it really reaches.

    python benchmarks/detection.py

Five sets of four targets on planktonset, and the first target of each set alone. Thirteen novel
classes are withheld from each. A rerun reuses the finished trials.
"""

import detection_sets as sets
import harness
import numpy as np

from taxasieve.workflows.detection_trials import with_method

bench = sets.workbench()


def cascade_figures(chosen, trial):
    truth = bench.corpus.codes(chosen.targets)[chosen.test]
    known = (truth < 0) & ~chosen.novel[chosen.test]
    return {
        "recall": (trial["predicted"] == truth)[truth >= 0].mean(),
        "recall_without_the_gate": (trial["ungated"] == truth)[truth >= 0].mean(),
        "known_accepted": (trial["predicted"] < len(chosen.targets))[known].mean(),
        "background_passing_the_gate": trial["passed"][known].mean(),
    }


compared, cascades = [], []
for seed in sets.REPORTED_SEEDS:
    chosen = sets.target_set(seed)
    trials = {
        method: sets.answers(bench, with_method(chosen.config(), method), chosen.sides)
        for method in ("default", "random", "hard")
    }
    compared.append(sets.at_equal_recall(chosen, trials))
    compared[-1]["hard"] |= sets.concentration(trials["hard"])
    cascades.append({"four": cascade_figures(chosen, trials["default"])})
    print(chosen.targets, sets.means(compared[-1:]), sets.means(cascades[-1:]), flush=True)
for seed, row in zip(sets.REPORTED_SEEDS, cascades, strict=True):
    alone = sets.target_set(seed, 1)
    row["one"] = cascade_figures(alone, sets.answers(bench, alone.config(), alone.sides))
    print(alone.targets, sets.means([row])["one"], flush=True)

mean = sets.means(compared)
ratios = {
    f"default_to_{method}": {
        name: np.round(mean["default"][name] / mean[method][name], 3)
        for name in ("novel_accepted", "known_accepted")
    }
    for method in ("random", "hard")
}
harness.publish("detection", {"equal_recall": mean, **ratios, "asked_0.95": sets.means(cascades)})
