"""Finds how a sample's mix of classes differs from the validation mix.

This is the maximum likelihood estimate of label shift (Saerens and others 2002), with a prior.
Class k is expected at its validation share times exp(t_k). The shifts t follow a Student
distribution whose scale is learnt from the sample itself. So a sample that resembles the validation
data is held close to it, a bloom is not, and the heavy tails let one taxon rise on its own.
"""

from dataclasses import dataclass

import numpy as np

_FREEDOM = 4.0
# One imaginary class keeps the scale from collapsing. Its shift is 4 / classes, since few classes
# say little about the scale, and no less than this.
_LEAST_PRIOR_SHIFT = 0.5
_FEWEST_STEPS, _MOST_STEPS, _LONGEST_STEP, _TOLERANCE = 3, 60, 2.0, 0.03


@dataclass(frozen=True)
class Mix:
    """The most probable mix, with a normal approximation around it."""

    # (N, C) each item's class probabilities at this mix.
    posteriors: np.ndarray
    # (C) the expected number of each class.
    rates: np.ndarray
    # (C) the shifts less their centre, and (C, C) the covariance of the shifts.
    deviations: np.ndarray
    covariance: np.ndarray
    squared_scale: float

    def log_prior(self, changes: np.ndarray) -> np.ndarray:
        """(C, G) the log density, up to a constant, of adding each of G `changes` to a shift."""
        squares = (self.deviations[:, None] + changes) ** 2 / self.squared_scale
        return -(_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM)


def fit_mix(probabilities: np.ndarray, shares: np.ndarray) -> Mix:
    """Maximise sum_i log(p_i . exp(t)) - N shares . exp(t) + log prior(t) by Newton's method.

    `probabilities` (N, C; float32) are calibrated at the mix `shares` (C). After each step, the
    prior's scale and each class's own variance are updated (empirical Bayes).
    """
    expected = len(probabilities) * shares
    shifts = np.log((probabilities.sum(axis=0, dtype=float) + 1) / (expected + 1))
    squared_scale, variances = 1.0, np.ones(len(shares))
    for number in range(_MOST_STEPS):
        # The shifts' common centre is free: it is their precision-weighted mean.
        centre = (1 / variances) / (1 / variances).sum()
        penalty = (np.eye(len(shares)) - centre) / variances[:, None]
        weights = np.exp(shifts).astype(np.float32)
        posteriors = probabilities * weights
        posteriors /= (probabilities @ weights)[:, None]
        overlap = (posteriors.T @ posteriors).astype(float)
        counts, rates = overlap.sum(axis=1), expected * weights
        covariance = np.linalg.inv(overlap + np.diag(np.maximum(rates - counts, 0)) + penalty)
        mix = Mix(posteriors, rates, shifts - centre @ shifts, covariance, squared_scale)

        step = covariance @ (counts - rates - penalty @ shifts)
        step = _shortened(step, shifts, probabilities, expected, penalty)
        shifts = shifts + step
        doubt = np.diag(covariance) - 2 * covariance @ centre + centre @ covariance @ centre
        squared_scale, variances = _updated_prior(
            shifts - centre @ shifts, doubt, variances, squared_scale, centre
        )
        moves = np.r_[step * rates / np.sqrt(rates + 1), np.log(squared_scale / mix.squared_scale)]
        if number >= _FEWEST_STEPS and np.abs(moves).max() < _TOLERANCE:
            break
    return mix


def _shortened(
    step: np.ndarray,
    shifts: np.ndarray,
    probabilities: np.ndarray,
    expected: np.ndarray,
    penalty: np.ndarray,
) -> np.ndarray:
    """Halve a step until it goes uphill, allowing for rounding in float32."""

    def height(at: np.ndarray) -> float:
        fit = np.log(probabilities @ np.exp(at).astype(np.float32)).sum(dtype=float)
        return fit - expected @ np.exp(at) - at @ penalty @ at / 2

    step = step / max(1, np.abs(step).max() / _LONGEST_STEP)
    least = height(shifts) - 1e-2 - 1e-6 * len(probabilities)
    while height(shifts + step) < least and np.abs(step).max() > 1e-4:
        step /= 2
    return step


def _updated_prior(
    deviations: np.ndarray,
    doubt: np.ndarray,
    variances: np.ndarray,
    squared_scale: float,
    centre: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The scale is the spread of the shifts, over the number that the data determine."""
    determined = np.clip(1 - doubt / variances - centre, 0, 1).sum()
    imaginary = max(4 / len(deviations), _LEAST_PRIOR_SHIFT)
    spread = squared_scale * (deviations**2 / variances).sum() + imaginary**2
    squared_scale = spread / (determined + 1)
    return squared_scale, (_FREEDOM * squared_scale + deviations**2 + doubt) / (_FREEDOM + 1)
