"""How the methods of a detection study fare as novel images outnumber the targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from taxasieve.evaluation.figures import MARKERS, plain_axes, plot
from taxasieve.studies.detection.protocol import RATIOS


@plot
def by_ratio(curves: Mapping[str, Sequence[Mapping[str, Any]]], score: str, title: str) -> Figure:
    """Each method's mean and standard deviation of one score, at each of `RATIOS`."""
    figure, axes = plain_axes()
    for index, (name, tests) in enumerate(curves.items()):
        places = np.arange(len(RATIOS)) + 0.05 * (index - (len(curves) - 1) / 2)
        means, spreads = ([test[score][key] or 0 for test in tests] for key in ("mean", "sd"))
        axes.errorbar(places, means, spreads, marker=MARKERS[index], ms=4, lw=1.2, label=name)
    axes.set_xticks(range(len(RATIOS)), [f"1:{ratio}" for ratio in RATIOS])
    axes.set(xlabel="Targets to novel images", ylabel=title, ylim=(0, 1.02))
    figure.legend(loc="outside upper center", ncols=2)
    return figure
