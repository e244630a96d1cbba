"""Joint draws of counts that keep to each label's own estimate and 95% limits.

Each count follows a shifted gamma distribution (Pearson's type III) with that mean and those
quantiles. A Gaussian copula joins them, in which what one label gains is lost by the labels that it
is mistaken for. So a group of look-alikes is known better than its members.
"""

import numpy as np
from scipy.special import gammaincinv, ndtr

from taxasieve.counting.estimators.interval import TAIL, Interval

# From the most skewed distribution that is used to a nearly normal one.
_SHAPES = np.geomspace(0.05, 1e4, 60)
# The share of its mistakes that any label is taken to have with all others alike.
_UNFORESEEN = 0.02
_ROUNDS, _TINY = 100, 1e-9


def joint_draws(
    counts: Interval, posteriors: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """(n, labels) whole numbers, each row of which adds up to the rows of `posteriors`."""
    size, labels = len(posteriors), len(counts.estimate)
    below, above = counts.estimate - counts.low + _TINY, counts.high - counts.estimate + _TINY
    overlap = np.pad(posteriors.T @ posteriors, (0, labels - posteriors.shape[1])).astype(float)
    normal = rng.standard_normal((n, labels)) @ _correlation_root(overlap, (below + above) ** 2)
    drawn = (counts.low + (below + above) * _skewed(normal, below, above)).clip(0, size)
    # Skew leaves the total a little off. The labels with the most room make up for it.
    excess = drawn.sum(1, keepdims=True) - size
    room = np.where(excess > 0, np.minimum(below, drawn), above) ** 2 + _TINY**2
    drawn = (drawn - excess * room / room.sum(1, keepdims=True)).clip(_TINY)
    # Systematic rounding keeps each mean, and the total.
    running = size * drawn.cumsum(1) / drawn.sum(1, keepdims=True)
    return np.diff(np.floor(running + rng.random((n, 1))).clip(0, size), prepend=0).astype(int)


def _correlation_root(overlap: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The symmetric root of the counts' correlation, from `overlap` = sum_i q_i q_i'.

    Each pair of labels exchanges individuals independently. The variances of the exchanges are
    their overlaps, scaled (Sinkhorn) until each label's add up to its own.
    """
    np.fill_diagonal(overlap, 0)
    exchanges = overlap + _UNFORESEEN * overlap.mean() + _TINY
    np.fill_diagonal(exchanges, _TINY**2)
    scales = np.ones(len(variances))
    for _ in range(_ROUNDS):
        scales = np.sqrt(scales * variances / (exchanges @ scales))
    exchanges *= np.outer(scales, scales)
    deviations = np.sqrt(exchanges.sum(1))
    correlation = np.eye(len(scales)) - exchanges / np.outer(deviations, deviations)
    values, vectors = np.linalg.eigh(correlation)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def _skewed(normal: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """From standard normal draws to ones whose limits are 0 and 1, with the estimate as mean."""

    def limits(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return gammaincinv(shapes, TAIL), gammaincinv(shapes, 1 - TAIL)

    low, high = limits(_SHAPES)
    shorter = np.minimum(below, above) / (below + above)
    shapes = np.interp(shorter, (_SHAPES - low) / (high - low), _SHAPES)
    low, high = limits(shapes)
    mirrored = below > above
    gamma = gammaincinv(shapes, ndtr(np.where(mirrored, -normal, normal)))
    scaled = (gamma - low) / (high - low)
    return np.where(mirrored, 1 - scaled, scaled)
