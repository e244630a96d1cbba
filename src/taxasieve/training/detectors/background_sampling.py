"""Ways to keep about gamma of a detector's background. Each returns a mask."""

import numpy as np

from taxasieve.training.data import sampling


def at_random(count: int, gamma: float, rng: np.random.Generator) -> np.ndarray:
    """Mark gamma of `count` images, and at least one."""
    return rng.permutation(count) < max(1, round(gamma * count))


def balanced(classes: np.ndarray, gamma: float, rng: np.random.Generator) -> np.ndarray:
    """Mark about gamma of the images, by one cap on every class."""
    cap = sampling.balancing_cap(classes, gamma * len(classes))
    return np.isin(np.arange(len(classes)), sampling.capped(classes, cap, rng))


def by_weight(weights: np.ndarray, gamma: float, rng: np.random.Generator) -> np.ndarray:
    """Phase 2: mark each image with probability min(1, gamma N w / sum(w)), and the heaviest."""
    kept = rng.random(len(weights)) < sampling.keep_probabilities(weights, gamma)
    kept[weights.argmax()] = True
    return kept
