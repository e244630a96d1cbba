"""A detector's recall, false alarms and expected precision at its threshold.

`truth` and `predicted` hold target numbers; background is the number after the last target.
"""

import math
from typing import Any

import numpy as np

from taxasieve.evaluation.scores.resampling import share_of

# One particle in this many is a target.
RARITIES = (100, 1_000, 10_000)
_TAIL = 0.2


def lower_tail(scores: np.ndarray, share: float) -> float:
    """The level that `share` of new scores fall below, even where that is under 1 / len(scores).

    The lowest fifth is taken as an exponential tail: with q its upper end and m its mean distance
    below q, the level is q - m log(0.2 / share).
    """
    end = np.quantile(scores, _TAIL)
    return float(end - (end - scores[scores <= end]).mean() * math.log(_TAIL / share))


def precision_at(rarity: float, recall: float, accepted: float, false_alarm: float) -> float | None:
    """The share of alarms that name the right target, when 1 particle in `rarity` is a target.

    `recall` and `accepted` are the shares of targets accepted with their own and with any label,
    and `false_alarm` the share of background accepted.
    """
    alarms = accepted + (rarity - 1) * false_alarm
    return recall / alarms if alarms else None


def operating_point(
    truth: np.ndarray, predicted: np.ndarray, targets: int, units: np.ndarray, seed: int
) -> list[dict[str, Any]]:
    """Recall, false alarms and expected precision: of all targets together, then of each.

    `units` number the specimens. The precision's range joins the ends of the other two intervals.
    """
    rng = np.random.default_rng(seed)
    others = truth == targets
    points = []
    for chosen in (range(targets), *([each] for each in range(targets))):
        own, alarms = np.isin(truth, chosen), np.isin(predicted, chosen)
        recall = share_of((predicted == truth)[own], units[own], rng)
        false = share_of(alarms[others], units[others], rng)
        precision = {}
        if own.any() and others.any():
            misnamed = float((alarms & (predicted != truth))[own].mean())
            cases = [(recall["share"], false["share"])]
            cases += zip(recall["interval"], false["interval"][::-1], strict=True)
            for rarity in RARITIES:
                likely, low, high = (precision_at(rarity, r, r + misnamed, f) for r, f in cases)
                # Seeing no false alarm does not show that there are none: only the range is known.
                likely = likely if false["hits"] else None
                precision[str(rarity)] = {"share": likely, "interval": [low or 0.0, high or 0.0]}
        points.append({"recall": recall, "false_alarms": false, "precision": precision})
    return points
