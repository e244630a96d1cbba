"""Estimates with 95% limits, and how drift and the chance of the catch widen those."""

from dataclasses import dataclass

import numpy as np
import scipy  # This loads `scipy.special` on first use, which drawing an audit does without.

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
    return scipy.special.logit(np.clip(probabilities, _EDGE, 1 - _EDGE, dtype=np.float32))


def count_limits(
    odds: np.ndarray, down: np.ndarray | float, up: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The 95% limits of each column's count, if its `log_odds` are off by up to `down` or `up`.

    Drift moves a taxon's log odds in the same direction for all individuals. If they are off by d,
    the count has the mean sum(q) and the variance sum(q (1 - q)), where q = sigmoid(odds + d).
    """

    def limit(shift: np.ndarray | float, side: int) -> np.ndarray:
        q = scipy.special.expit(odds + side * np.asarray(shift, np.float32))
        chance = np.sqrt((q * (1 - q)).sum(0, dtype=float))
        return np.clip(np.round(q.sum(0, dtype=float) + side * Z * chance), 0, len(odds))

    return limit(down, -1), limit(up, 1)


def with_counting_error(total: Interval, usual: np.ndarray, heaviest: np.ndarray) -> Interval:
    """Add Poisson error to totals in which an item stands for 1 / (its subsample fraction).

    `usual` is the mean weight of the items in each total, itself weighted, and `heaviest` the most
    that an unseen item could weigh. With equal weights and an exact count, the limits are the exact
    Poisson ones; with unequal weights they are gamma limits with the same mean and variance (Fay
    and Feuer 1997). Each side adds to the classifier's error in quadrature, taken at the
    classifier's own limit.
    """
    fewest = usual * scipy.special.gammaincinv(np.maximum(total.low / usual, 1e-9), TAIL)
    mean, variance = total.high + heaviest, total.high * usual + heaviest**2
    most = scipy.special.gammaincinv(mean**2 / variance, 1 - TAIL) * variance / mean
    below = np.hypot(total.estimate - total.low, total.low - fewest)
    above = np.hypot(total.high - total.estimate, most - total.high)
    return Interval(total.estimate, np.maximum(total.estimate - below, 0), total.estimate + above)
