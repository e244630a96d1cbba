"""Joint draws of counts that keep to each label's estimate and limits, as far as their sum allows.

Each count follows a shifted gamma distribution (Pearson's type III) with that mean and those
quantiles. A Gaussian copula joins them, in which what one label gains is lost by the labels that it
is mistaken for. So a group of look-alikes is known better than its members.
"""

import numpy as np
from scipy.special import gammaincinv, ndtr

from taxasieve.counting.estimators.interval import TAIL, Interval

# From the most skewed distribution that is used to a nearly normal one.
_SHAPES = np.geomspace(0.001, 1e4, 60)
# The standard normal scores at which each count's quantiles are tabulated.
_SCORES = np.linspace(-4, 4, 401)
# No draw lies further outside its limits than this share of their width. The long tails of many
# absent taxa would otherwise take their individuals from the common ones.
_BEYOND = 0.15
# The share of its mistakes that any label is taken to have with all others alike.
_UNFORESEEN = 0.02
_ROUNDS, _TINY = 100, 1e-9


def joint_draws(
    counts: Interval, posteriors: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """(n, labels) whole numbers, each row of which adds up to the rows of `posteriors`."""
    size, labels = len(posteriors), len(counts.estimate)
    variances = (counts.high - counts.low + _TINY) ** 2
    overlap = np.pad(posteriors.T @ posteriors, (0, labels - posteriors.shape[1])).astype(float)
    normal = rng.standard_normal((n, labels)) @ _correlation_root(overlap, variances)
    drawn = _balanced(_quantiles(counts, size), normal, size)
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
    # This bounds the scales where one label varies more than all the others together.
    np.fill_diagonal(exchanges, _TINY**2)
    scales = np.ones(len(variances))
    for _ in range(_ROUNDS):
        scales = np.sqrt(scales * variances / (exchanges @ scales))
    exchanges *= np.outer(scales, scales)
    np.fill_diagonal(exchanges, 0)
    deviations = np.sqrt(exchanges.sum(1)) + _TINY**2
    correlation = np.eye(len(scales)) - exchanges / np.outer(deviations, deviations)
    values, vectors = np.linalg.eigh(correlation)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def _quantiles(counts: Interval, size: int) -> np.ndarray:
    """(`_SCORES`, labels), with the limits at 2.5% and 97.5%, and the estimate as the mean.

    Only none and all are bounds at which draws may pile up. An estimate at another limit shows that
    two kinds of evidence disagree, so its distribution is no more skewed than an exponential one.
    """
    widths = counts.high - counts.low
    place = (counts.estimate - counts.low) / (widths + _TINY)
    means = np.average(_gamma(_SHAPES), 0, np.exp(-(_SCORES**2) / 2))
    shapes, mirrored = np.interp(np.minimum(place, 1 - place), means, _SHAPES), place > 0.5
    bounded = np.where(mirrored, counts.high > size - 1, counts.low < 1)
    scaled = _gamma(np.where(bounded, shapes, np.maximum(shapes, 1)))
    scaled = np.where(mirrored, 1 - scaled[::-1], scaled)
    return (counts.low + widths * scaled).clip(_TINY, size + _TINY)


def _gamma(shapes: np.ndarray) -> np.ndarray:
    """The gamma distributions' quantiles at `_SCORES`, scaled so that the limits are 0 and 1."""
    low, high = gammaincinv(shapes, TAIL), gammaincinv(shapes, 1 - TAIL)
    scaled = (gammaincinv(shapes, ndtr(_SCORES[:, None])) - low) / (high - low)
    return scaled.clip(-_BEYOND, 1 + _BEYOND)


def _balanced(quantiles: np.ndarray, normal: np.ndarray, size: int) -> np.ndarray:
    """The counts at these normal scores, after the one shift of a draw's scores that gives `size`.

    So the false alarms of many rare taxa come and go together, as a common taxon's count needs.
    """

    def counts_at(shift: np.ndarray) -> np.ndarray:
        rows = np.rint((normal + shift - _SCORES[0]) / (_SCORES[1] - _SCORES[0])).astype(int)
        return np.take_along_axis(quantiles, rows.clip(0, len(_SCORES) - 1), 0)

    shift = np.zeros((len(normal), 1))
    for step in _SCORES[-1] / 2 ** np.arange(10):
        shift -= step * np.sign(counts_at(shift).sum(1, keepdims=True) - size)
    return counts_at(shift)
