"""Refits the model's probabilities to an expert's random checks, for all samples of their period.

An individual's new logits are a log p + b . (its sample's correction) + f(individual), where f is a
Gaussian process for each label. Its kernel lets a label's bias move with time, differ between
look-alikes, and both. Labels that the model lacks are learnt like any other. The constants were
chosen on benchmarks/counting/seasons.py, and those for sketches with `benchmarks.open_world.counts
--dev`. How far f may stray is chosen by cross-validation on the checks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from threadpoolctl import threadpool_limits

from taxasieve.store.pooling import add_scores

# The standard deviations of f that are tried.
_SCALES = (0.15, 0.5, 1.2, 2.5)
_FOLDS, _MOST_CROSS_VALIDATED, _MOST_ANCHORS, _ROWS_AT_ONCE = 4, 1500, 400, 1024
_MEMORY_DAYS = 45.0
# Differences in novelty, size and elongation that count as large. Confidence is in the scores.
_LOOK_UNITS = np.array([0.3, np.inf, 0.5, 0.35]) / 0.2**0.5
# The prior means and deviations of the factors of `Cases.terms`.
_FACTORS, _FACTOR_SPREADS = np.array([1, 0.6, 0.3, 0, -4]), np.array([0.3, 0.5, 0.5, 0.3, 1])
# About how much each check adds to the loss's curvature in a factor, and in all labels' logits.
_FACTOR_CURVATURE, _CURVATURE = 0.06, 0.7
# A count's typical error is least at its median, which for a rare taxon lies below its mean.
_SHARPENING = 0.2
_LEAST_SPREAD = 0.2
# In standard deviations. The chance error is added on top, so less than 1.96 reaches 95%.
_REACH = 1.4


class Cases(NamedTuple):
    """Individuals: (N, C) scores, `drift_features`, sketches, days since 1970 or NaN, and sample.

    `context` (N, 2, C) holds the log of the factor by which the correction changes each class in
    the individual's sample, and the log of the class's share there.
    """

    scores: np.ndarray
    looks: np.ndarray
    sketches: np.ndarray
    days: np.ndarray
    samples: np.ndarray
    context: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(*(column[rows] for column in self))

    def terms(self, labels: int) -> np.ndarray:
        """(5, N, labels): log p, the correction down and up, the share, and 1 for a new label."""
        classes, (change, share) = self.scores.shape[1], self.context.transpose(1, 0, 2)
        terms = np.zeros((len(_FACTORS), len(self.scores), labels), np.float32)
        own = np.log(self.scores + 1e-3), np.minimum(change, 0), np.maximum(change, 0), share
        terms[:4, :, :classes], terms[4, :, classes:] = own, 1
        return terms


def context_of(scores: np.ndarray, corrected: np.ndarray) -> np.ndarray:
    """The `Cases.context` of one sample, from its scores and its corrected counts."""
    summed = scores.sum(0) + 0.5
    context = np.log([(corrected + 0.5) / summed, summed / summed.mean()], dtype=np.float32)
    return np.broadcast_to(context, (len(scores), *context.shape))


def _nearness(one: Cases, other: Cases) -> np.ndarray:
    """In time, to the hour. Without times, only individuals of one sample are near."""
    hours, places = np.unique(np.round(24 * one.days), return_inverse=True)
    apart = np.abs(np.subtract.outer(hours / 24, other.days), dtype=np.float32)
    near = np.exp(apart / -_MEMORY_DAYS)[places]
    if np.isnan(apart).any():
        return np.where(np.isnan(near), one.samples[:, None] == other.samples, near)
    return near


def _kernel(one: Cases, other: Cases) -> np.ndarray:
    """It is worked out for every individual against every anchor, and so in place."""
    a, b = (
        np.concatenate([np.sqrt(c.scores), np.nan_to_num(c.looks) / _LOOK_UNITS], 1, dtype="f4")
        for c in (one, other)
    )
    kernel, near = a @ (2 * b.T), _nearness(one, other)
    kernel -= np.square(a).sum(1)[:, None]
    kernel -= np.square(b).sum(1)
    # With alike = exp(-|a - b|²), this is 0.5 + near + alike (1 + near).
    np.exp(kernel, out=kernel)
    kernel += 1
    kernel *= 1 + near
    kernel -= 0.5
    if one.sketches.any() and other.sketches.any():
        # Scores say little about a taxon that the model lacks.
        doubled = one.sketches @ (2 * other.sketches.T)
        doubled += np.exp(doubled + (math.log(4) - 2))
        doubled *= 1 + 0.3 * near
        kernel += doubled
    return kernel


def _fit(
    basis: np.ndarray, terms: np.ndarray, answers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most probable factors of the terms, and (basis, labels) standard normal weights."""
    labels, count = terms.shape[2], len(_FACTORS)
    wanted = np.eye(labels, dtype=np.float32)[answers]
    # The optimiser needs half the steps where the loss curves alike in every direction.
    of_weights = np.repeat(_CURVATURE / labels * np.square(basis).sum(0), labels)
    steps = (1 + np.r_[[_FACTOR_CURVATURE * len(answers)] * count, of_weights]) ** -0.5

    def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors = _FACTORS + _FACTOR_SPREADS * values[:count]
        return factors.astype(np.float32), values[count:].reshape(-1, labels).astype(np.float32)

    def loss(place: np.ndarray) -> tuple[float, np.ndarray]:
        factors, weights = unpacked(values := steps * place)
        logs = log_softmax(np.tensordot(factors, terms, 1) + basis @ weights, axis=1)
        errors = np.exp(logs) - wanted
        gradient = _FACTOR_SPREADS * np.tensordot(terms, errors, 2), (basis.T @ errors).ravel()
        cost = values @ values / 2 - (logs * wanted).sum(dtype=float)
        return cost, steps * (np.concatenate(gradient) + values)

    start, options = np.zeros(len(steps)), {"maxiter": 80, "ftol": 1e-5}
    with threadpool_limits(1, "blas"):  # Threads only wait for each other in such small steps.
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    return unpacked(steps * best)


@dataclass(frozen=True)
class Recalibration:
    checks: Cases
    # For each check and label, p (1 - p) as fitted without that check.
    information: np.ndarray
    anchors: Cases
    scale: float
    factors: np.ndarray
    weights: np.ndarray
    # The standard deviation of what the checks show to be left over in a sample's log odds.
    leftover: float

    @classmethod
    def fit(cls, checks: Cases, answers: np.ndarray, labels: int) -> "Recalibration":
        """`answers` number the labels, of which the model's classes come first."""
        order = np.random.default_rng(0).permutation(len(answers))
        checks, answers = checks.take(order), answers[order]
        anchors = checks.take(slice(_MOST_ANCHORS))
        values, vectors = np.linalg.eigh(_kernel(anchors, anchors).astype(float))
        kept = values > 1e-3 * values.mean()
        whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        basis, terms = _kernel(checks, anchors) @ whitening, checks.terms(labels)
        some = np.arange(min(len(answers), _MOST_CROSS_VALIDATED))
        scale, held_out = _best_scale(basis[some], terms[:, some], answers[some])
        leftover = _leftover(checks.samples[some], held_out, answers[some])
        factors, weights = _fit(scale * basis, terms, answers)
        weights = scale * whitening @ weights
        information = held_out * (1 - held_out) * len(answers) / len(some)
        return cls(checks.take(some), information, anchors, scale, factors, weights, leftover)

    def probabilities(self, cases: Cases) -> np.ndarray:
        """(N, labels)."""

        def pieces() -> Iterator[np.ndarray]:
            for start in range(0, len(cases.scores), _ROWS_AT_ONCE):
                some = cases.take(slice(start, start + _ROWS_AT_ONCE))
                logits = np.tensordot(self.factors, some.terms(self.weights.shape[1]), 1)
                yield softmax(logits + _kernel(some, self.anchors) @ self.weights, axis=1)

        return np.concatenate(list(pieces()))

    def for_estimates(self, probabilities: np.ndarray) -> np.ndarray:
        powers = probabilities ** (1 + _SHARPENING * self.scale)
        return powers / powers.sum(1, keepdims=True)

    def spread(self, cases: Cases, groups: np.ndarray) -> np.ndarray:
        """How far each group's log odds may still be off in this sample, 19 times in 20."""
        some = cases.take(slice(None, None, max(1, len(cases.days) // 50)))
        information = groups @ (_nearness(some, self.checks).mean(0) @ self.information)
        unknown = 1 / (information + 1 / (0.25 + self.scale**2))
        return _REACH * np.sqrt(self.leftover**2 + unknown)


def _best_scale(
    basis: np.ndarray, terms: np.ndarray, answers: np.ndarray
) -> tuple[float, np.ndarray]:
    """The last of the `_SCALES` to gain on the one before, and its `_cross_validated` answers."""
    best, rows = (-np.inf, 0.0, np.zeros(0)), np.arange(len(answers))
    for scale in _SCALES:
        held_out = _cross_validated(scale * basis, terms, answers)
        if (fit := np.log(held_out[rows, answers] + 1e-300).sum()) < best[0]:
            break
        best = fit, scale, held_out
    return best[1:]


def _cross_validated(basis: np.ndarray, terms: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Each row's probabilities from a fit without it."""
    probabilities, rows = np.zeros(terms.shape[1:]), np.arange(len(basis))
    for held in (rows % _FOLDS == fold for fold in range(_FOLDS)):
        factors, weights = _fit(basis[~held], terms[:, ~held], answers[rows[~held]])
        logits = np.tensordot(factors, terms[:, held], 1) + basis[held] @ weights
        probabilities[held] = softmax(logits.astype(float), axis=1)
    return probabilities


def _leftover(samples: np.ndarray, probabilities: np.ndarray, answers: np.ndarray) -> float:
    """From the held-out residuals of pairs of checks in one sample, by the method of moments.

    If a sample's log odds are off by d, two residuals y - p have the covariance d^2 v v', where
    v = p (1 - p).
    """
    residuals = np.eye(probabilities.shape[1])[answers] - probabilities
    codes = np.unique(samples, return_inverse=True)[1]

    def pairs(values: np.ndarray) -> float:
        sums = np.zeros((codes.max() + 1, values.shape[1]))
        add_scores(sums, codes, values)
        return float((sums**2).sum() - (values**2).sum())

    # One imagined pair keeps a few checks from deciding it.
    variance = pairs(residuals) / (pairs(probabilities * (1 - probabilities)) + 1)
    return float(np.sqrt(np.clip(variance, _LEAST_SPREAD**2, 1)))
