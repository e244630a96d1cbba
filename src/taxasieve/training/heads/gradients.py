"""The gradients of the losses in `taxasieve.losses` with respect to the logits.

Training needs no more of a loss than this, whether the network runs in NumPy or in PyTorch.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_softmax, softmax

from taxasieve.training import config
from taxasieve.training.heads import class_weights


@dataclass(frozen=True)
class ClassLoss:
    """The mean of -w_c (1 - q)^gamma log q, where q is softmax(logits + offsets) at the truth c."""

    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None
    gamma: float = 0.0

    @classmethod
    def of(
        cls, settings: config.Loss, counts: ArrayLike, importance: ArrayLike | None = None
    ) -> "ClassLoss":
        weights = class_weights.configured(settings, counts, importance)
        if settings.name == "focal":
            return cls(settings.alpha * weights, gamma=settings.gamma)
        tau = {"logit-adjusted": settings.tau, "balanced-softmax": 1.0}.get(settings.name, 0.0)
        return cls(weights, (tau * np.log(class_weights.sizes_of(counts))).astype(np.float32))

    def slopes(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        rows = np.arange(len(truth))
        slopes = softmax(logits if self.offsets is None else logits + self.offsets, 1)
        factor = np.ones(len(truth)) if self.weights is None else self.weights[truth]
        if self.gamma:
            # The floors keep the slope finite at q = 0, and at q = 1 when gamma is below 1.
            right = np.maximum(slopes[rows, truth], 1e-30, dtype=float)
            doubt = np.maximum(1 - right, 1e-12)
            factor = factor * doubt**self.gamma * (1 - self.gamma * right * np.log(right) / doubt)
        slopes[rows, truth] -= 1
        return slopes * (factor / len(truth)).astype(slopes.dtype)[:, None]


def background_penalty(logits: np.ndarray) -> np.ndarray:
    """KL(uniform ‖ softmax) of each background image; with one output, -log(1 - sigmoid)."""
    if logits.shape[1] == 1:
        return np.logaddexp(0, logits[:, 0])
    return -log_softmax(logits, 1).mean(1) - math.log(logits.shape[1])


def outlier_exposure(logits: np.ndarray, truth: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """Background has a negative `truth`, and `pressure` weighs the penalty of each such image."""
    slopes, other, outputs = np.empty_like(logits), truth < 0, logits.shape[1]
    if outputs == 1:
        slopes[~other] = -expit(-logits[~other]) / (~other).sum()
        slopes[other] = pressure[:, None] * expit(logits[other])
    else:
        slopes[~other] = ClassLoss().slopes(logits[~other], truth[~other])
        slopes[other] = pressure[:, None] * (softmax(logits[other], 1) - 1 / outputs)
    return slopes
