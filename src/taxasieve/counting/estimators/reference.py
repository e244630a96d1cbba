"""What the validation data say about a model's probabilities, in the form that counting needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from taxasieve.prediction.drift import Baseline
from taxasieve.prediction.open_world import OpenWorld
from taxasieve.store.validation import Validation

_FLOOR = 1e-9
# How far the slopes and the class biases are expected to stray, so a few rows move them little.
_SLOPE_SPREAD, _LEAST_BIAS_SPREAD = 0.3, 0.1
_SOFTENING = 0.02
_MOST_ROWS_A_CLASS = 1000
_TARGET_QUANTILES, _BACKGROUND_QUANTILES = (0.05, 0.2, 0.5), (0.9, 0.99)


@dataclass(frozen=True)
class Reference:
    """`calibrate` maps a model's (N, C) probabilities to ones that hold at the mix `shares` (C).

    `support` (C) is each class's number of independent validation examples, plus 1.
    """

    calibrate: Callable[[np.ndarray], np.ndarray]
    shares: np.ndarray
    support: np.ndarray
    # The power to which `calibrate` softens the evidence. That corrects a bias and adds no doubt.
    power: float = 1.0


@dataclass(frozen=True)
class ModelErrors:
    """What the validation images say of a model's errors, and of how each taxon looks."""

    reference: Reference
    baseline: Baseline
    examples: np.ndarray
    recall: np.ndarray
    detector: bool
    world: OpenWorld

    @classmethod
    def of(cls, known: Validation, detector: bool) -> "ModelErrors":
        fit = detector_reference if detector else classifier_reference
        reference = fit(known.scores, known.truth, known.examples, known.weights)
        baseline = Baseline.of(reference.calibrate(known.scores), known.looks, known.weights)
        classes, right = len(known.examples), known.scores.argmax(1) == known.truth
        found, there = (np.bincount(known.truth, each, classes) for each in (right, None))
        recall = (found + 0.5) / (there + 1)
        return cls(reference, baseline, known.examples, recall, detector, OpenWorld.of(known))


def _shares(counts: np.ndarray) -> np.ndarray:
    return (counts + 0.5) / (counts + 0.5).sum()


def classifier_reference(
    scores: np.ndarray,
    truth: np.ndarray,
    examples: np.ndarray,
    stands_for: np.ndarray | None = None,
) -> Reference:
    """Fit softmax(a log p + b log share + bias of the class) to validation scores (N, C).

    That is bias-corrected temperature scaling (Alexandari, Kundaje and Shrikumar 2020).
    `truth` (N) holds class numbers, and `examples` (C) each class's independent examples.
    `stands_for` (N) weighs the rows, alike within a class.
    """
    classes = scores.shape[1]
    sizes, counts = (np.bincount(truth, weights, classes) for weights in (None, stands_for))
    shares = _shares(counts)
    rows = _capped_rows(truth, sizes)
    weights = (counts / np.clip(sizes, 1, _MOST_ROWS_A_CLASS))[truth[rows]]
    data = np.log(np.maximum(scores[rows], _FLOOR), dtype=float), truth[rows], weights

    slope, offsets = _fit_scaling(*data, shares, _LEAST_BIAS_SPREAD)
    summed = weights @ softmax(slope * data[0] + offsets, axis=1)
    # Where validation has another mix than training, the biases need more room to follow it.
    excess = np.mean(np.log((counts + 1) / (summed + 1)) ** 2 - 1 / (summed + 1))
    if excess > 0:
        slope, offsets = _fit_scaling(*data, shares, _LEAST_BIAS_SPREAD + np.sqrt(excess))
    # Each absent class draws a little away from those present, so the loss grows with the number
    # of classes. Softening the evidence, by up to an eighth, gives that back.
    power = max(1 - _SOFTENING * np.log(classes / 2), 0.875)
    slope, offsets = power * slope, power * offsets + (1 - power) * np.log(shares)
    summed = weights @ softmax(slope * data[0] + offsets, axis=1)

    def calibrate(probabilities: np.ndarray) -> np.ndarray:
        logits = np.log(np.maximum(probabilities, _FLOOR), dtype=np.float32)
        return softmax(np.float32(slope) * logits + offsets.astype(np.float32), axis=1)

    # Labels and summed probabilities are two noisy readings of the mix that the scores assume.
    mix = np.cbrt(shares * (summed + 0.01) ** 2)
    return Reference(calibrate, mix / mix.sum(), examples + 1.0, power)


def _capped_rows(truth: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Evenly spaced rows of each class. More would slow the fit and hardly change it."""
    by_class = np.split(np.argsort(truth, kind="stable"), np.cumsum(counts)[:-1])
    picks = (np.linspace(0, n - 1, min(n, _MOST_ROWS_A_CLASS)).round().astype(int) for n in counts)
    return np.concatenate([rows[pick] for rows, pick in zip(by_class, picks, strict=True)])


def _fit_scaling(
    logs: np.ndarray, truth: np.ndarray, weights: np.ndarray, shares: np.ndarray, bias_spread: float
) -> tuple[float, np.ndarray]:
    """The slope a, and each class's offset, that maximise the penalised likelihood."""
    log_shares, rows = np.log(shares) - np.log(shares).mean(), np.arange(len(truth))
    start = np.r_[1.0, np.zeros(1 + len(shares))]
    precision = 1 / np.r_[_SLOPE_SPREAD, _SLOPE_SPREAD, np.full(len(shares), bias_spread)] ** 2

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax(values[0] * logs + values[1] * log_shares + values[2:], axis=1)
        errors = np.exp(fitted)
        errors[rows, truth] -= 1
        by_class = weights @ errors
        gradient = np.r_[weights @ (errors * logs).sum(axis=1), by_class @ log_shares, by_class]
        pull = precision * (values - start)
        return pull @ (values - start) / 2 - weights @ fitted[rows, truth], gradient + pull

    bounds = [(0.05, None)] + [(None, None)] * (len(start) - 1)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best[0]), best[1] * log_shares + best[2:]


def detector_reference(
    scores: np.ndarray,
    truth: np.ndarray,
    examples: np.ndarray,
    stands_for: np.ndarray | None = None,
) -> Reference:
    """Tabulate how often each class falls in each band of score. The last class is background.

    False alarms come from the far tail of the background, where a fitted curve cannot be trusted.
    A table of frequencies assumes nothing about it. Arguments are as for `classifier_reference`.
    """
    classes = scores.shape[1]
    top, background = scores[:, :-1].max(axis=1), truth == classes - 1
    levels = ((top[~background], _TARGET_QUANTILES), (top[background], _BACKGROUND_QUANTILES))
    edges = np.unique([0.5, *(e for s, at in levels if len(s) for e in np.quantile(s, at))])

    def cells(probabilities: np.ndarray) -> np.ndarray:
        targets = probabilities[:, :-1]
        band = np.searchsorted(edges, targets.max(axis=1), side="right")
        return targets.argmax(axis=1) * (len(edges) + 1) + band

    size = (classes - 1) * (len(edges) + 1)
    table = np.full((size, classes), 1 / size)  # One imaginary example a class, so no rate is 0.
    np.add.at(table, (cells(scores), truth), 1 if stands_for is None else stands_for)
    answers = (table / table.sum(axis=1, keepdims=True)).astype(np.float32)
    shares = table.sum(axis=0) / table.sum()
    return Reference(lambda probabilities: answers[cells(probabilities)], shares, examples + 1.0)
