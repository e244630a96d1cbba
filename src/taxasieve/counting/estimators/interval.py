"""Estimates with their 95% limits."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

# The chance of lying beyond one limit, and its distance in standard deviations.
TAIL, Z = 0.025, 1.96
_EDGE = 1e-7


@dataclass(frozen=True)
class Interval:
    """Estimates with their 95% limits, as arrays of one length."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _EDGE, 1 - _EDGE, dtype=np.float32))


def count_limits(
    odds: np.ndarray, down: np.ndarray | float, up: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The 95% limits of each column's count, if its `log_odds` are off by up to `down` or `up`.

    Drift moves a taxon's log odds in the same direction for all individuals. If they are off by d,
    the count has the mean sum(q) and the variance sum(q (1 - q)), where q = sigmoid(odds + d).
    """

    def limit(shift: np.ndarray | float, side: int) -> np.ndarray:
        q = expit(odds + side * np.asarray(shift, np.float32))
        chance = np.sqrt((q * (1 - q)).sum(0, dtype=float))
        return np.clip(np.round(q.sum(0, dtype=float) + side * Z * chance), 0, len(odds))

    return limit(down, -1), limit(up, 1)
