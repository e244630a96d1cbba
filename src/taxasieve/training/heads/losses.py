"""The losses of `taxasieve.losses` in NumPy: class weights, and gradients for the logits.

Training needs no more of a loss than this, whether the network runs in NumPy or in PyTorch.
`counts` is the number of training images in each class.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_softmax, softmax

from taxasieve.training import config

Scaling = Literal["mean-one", "published"]


def sizes_of(counts: ArrayLike) -> np.ndarray:
    """An empty class counts as the smallest class that has images."""
    sizes = np.asarray(counts, float)
    return np.maximum(sizes, sizes[sizes > 0].min())


def one_minus_frequency(counts: ArrayLike) -> np.ndarray:
    sizes = np.asarray(counts, float)
    return 1 - sizes / sizes.sum()


def inverse_frequency(counts: ArrayLike, scaling: Scaling) -> np.ndarray:
    weights = 1 / sizes_of(counts)
    return weights / (weights.sum() if scaling == "published" else weights.mean())


def class_balanced(counts: ArrayLike, beta: float | None, scaling: Scaling) -> np.ndarray:
    sizes = sizes_of(counts)
    beta = 1 - 1 / sizes.max() if beta is None else beta
    weights = (1 - beta) / (1 - beta**sizes)
    return weights if scaling == "published" else weights / weights.mean()


def class_weights(
    settings: config.Loss, counts: ArrayLike, importance: ArrayLike | None = None
) -> np.ndarray:
    """The weights that the settings name. Importance, at a mean of 1, multiplies them."""
    weights = {
        "none": np.ones_like(sizes_of(counts)),
        "one-minus-frequency": one_minus_frequency(counts),
        "inverse-frequency": inverse_frequency(counts, settings.scaling),
        "class-balanced": class_balanced(counts, settings.beta, settings.scaling),
    }[settings.weights]
    worth = np.asarray(1 if importance is None else importance, float)
    return weights * worth / worth.mean()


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
        weights = class_weights(settings, counts, importance)
        if settings.name == "focal":
            return cls(settings.alpha * weights, gamma=settings.gamma)
        tau = {"logit-adjusted": settings.tau, "balanced-softmax": 1.0}.get(settings.name, 0.0)
        return cls(weights, (tau * np.log(sizes_of(counts))).astype(np.float32))

    def log_prior(self, counts: np.ndarray) -> np.ndarray:
        """The lean towards each class that a head learns under this loss."""
        # A class may have an importance of 0.
        weights = 1 if self.weights is None else (self.weights / self.weights.mean()).clip(1e-4)
        return np.log(counts.clip(1) * weights) - (0 if self.offsets is None else self.offsets)

    def gradient(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        rows = np.arange(len(truth))
        gradient = softmax(logits if self.offsets is None else logits + self.offsets, 1)
        factor = np.ones(len(truth)) if self.weights is None else self.weights[truth]
        if self.gamma:
            # The floors keep the gradient finite at q = 0, and at q = 1 when gamma is below 1.
            right = np.maximum(gradient[rows, truth], 1e-30, dtype=float)
            doubt = np.maximum(1 - right, 1e-12)
            factor = factor * doubt**self.gamma * (1 - self.gamma * right * np.log(right) / doubt)
        gradient[rows, truth] -= 1
        return gradient * (factor / len(truth)).astype(gradient.dtype)[:, None]


def background_penalty(logits: np.ndarray) -> np.ndarray:
    """KL(uniform ‖ softmax) of each background image; with one output, -log(1 - sigmoid)."""
    if logits.shape[1] == 1:
        return np.logaddexp(0, logits[:, 0])
    return -log_softmax(logits, 1).mean(1) - math.log(logits.shape[1])


def outlier_exposure_gradient(
    logits: np.ndarray, truth: np.ndarray, background_weights: np.ndarray
) -> np.ndarray:
    """Background has a negative `truth`, and `background_weights` weighs each such image."""
    gradient, other, outputs = np.empty_like(logits), truth < 0, logits.shape[1]
    if outputs == 1:
        gradient[~other] = -expit(-logits[~other]) / (~other).sum()
        gradient[other] = background_weights[:, None] * expit(logits[other])
    else:
        gradient[~other] = ClassLoss().gradient(logits[~other], truth[~other])
        gradient[other] = background_weights[:, None] * (softmax(logits[other], 1) - 1 / outputs)
    return gradient
