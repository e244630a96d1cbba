"""Weights for imbalanced classes. `counts` is the number of training images in each class."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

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


def configured(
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
