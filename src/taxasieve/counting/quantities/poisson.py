"""From the organisms that were imaged to those in the water, with the chance of catching them."""

import numpy as np
from scipy.special import gammaincinv

from taxasieve.counting.estimators.interval import TAIL, Interval


def with_counting_error(total: Interval, usual: np.ndarray, heaviest: np.ndarray) -> Interval:
    """Add Poisson error to totals in which an item stands for 1 / (its subsample fraction).

    `usual` is the mean weight of the items in each total, itself weighted, and `heaviest` the most
    that an unseen item could weigh. With equal weights and an exact count, the limits are the exact
    Poisson ones; with unequal weights they are gamma limits with the same mean and variance (Fay
    and Feuer 1997). Each side adds to the classifier's error in quadrature, taken at the
    classifier's own limit.
    """
    fewest = usual * gammaincinv(np.maximum(total.low / usual, 1e-9), TAIL)
    mean, variance = total.high + heaviest, total.high * usual + heaviest**2
    most = gammaincinv(mean**2 / variance, 1 - TAIL) * variance / mean
    below = np.hypot(total.estimate - total.low, total.low - fewest)
    above = np.hypot(total.high - total.estimate, most - total.high)
    return Interval(total.estimate, np.maximum(total.estimate - below, 0), total.estimate + above)
