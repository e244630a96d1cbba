"""Turns a network's scores into probabilities that mean what they say."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax


def fit_scale(scores: np.ndarray, truth: np.ndarray) -> float:
    """The factor a for which the top probability of softmax(a x scores) best predicts being right.

    That is 1 / temperature. `scores` is (n, classes); `truth` is -1 for a class that is not there.
    """
    if len(truth) == 0:
        return 1.0
    # One imagined error is added, so that a few flawless rows prove no certainty.
    right = np.where(scores.argmax(1) == truth, (len(truth) + 1) / (len(truth) + 2), 0.0)
    below_top = scores - scores.max(1, keepdims=True)

    def loss(log_scale: float) -> float:
        top = np.clip(1 / np.exp(np.exp(log_scale) * below_top).sum(1), 1e-6, 1 - 1e-6)
        fit = -(right * np.log(top) + (1 - right) * np.log1p(-top)).sum()
        return float(fit + log_scale**2)

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


def fit_detector(evidence: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
    """Scale a and biases b that make softmax([a x evidence + b, 0]) fit `truth`.

    `evidence` is (n, targets); background is class `targets`. The biases share one free level and
    differ from it under a standard normal prior.
    """
    rows, targets = evidence.shape
    wanted = np.eye(targets + 1)[truth]
    is_target = truth < targets
    doubt = 1 / (is_target.sum() + 2)
    wanted[is_target] = wanted[is_target] * (1 - doubt) + np.eye(targets + 1)[targets] * doubt

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        scale, level, offsets = np.exp(values[0]), values[1], values[2:]
        logs = log_softmax(np.c_[scale * evidence + level + offsets, np.zeros(rows)], axis=1)
        residual = (np.exp(logs) - wanted)[:, :targets]
        prior = np.r_[1.0, 0.01, np.ones(targets)] * values
        gradient = np.r_[scale * (residual * evidence).sum(), residual.sum(), residual.sum(0)]
        return float(-(wanted * logs).sum() + prior @ values / 2), gradient + prior

    bounds = [(-4, 3)] + [(None, None)] * (targets + 1)
    best = minimize(loss, np.zeros(targets + 2), jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(np.exp(best[0])), best[1] + best[2:]


def fit_reliability(terms: np.ndarray, right: np.ndarray) -> tuple[float, float, float]:
    """The logistic regression of being right on `reliability_terms`.

    Its standard normal prior is centred on taking the confidence at its word.
    """
    usual = np.array([0.0, 1.0, 0.0])

    def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        odds, pull = terms @ factors, factors - usual
        fit = (np.logaddexp(0, odds) - right * odds).sum()
        return float(fit + pull @ pull / 2), (expit(odds) - right) @ terms + pull

    # A stranger or less confident answer is never taken to be the likelier one.
    bounds = [(None, None), (0, None), (None, 0)]
    level, sure, strange = minimize(loss, usual, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(level), float(sure), float(strange)
