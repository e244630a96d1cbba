"""Which training images to repeat or leave out. Every function returns positions in its input."""

import numpy as np


def mean_class_size(labels: np.ndarray) -> int:
    return round(len(labels) / len(np.unique(labels)))


def duplicates_up_to(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The copies that bring each smaller class up to `size`, spread evenly over its images."""
    classes = (rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels))
    return np.concatenate([np.resize(rows, max(0, size - len(rows))) for rows in classes])


def capped(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """At most `size` images of each class, chosen at random."""
    classes = (rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels))
    return np.sort(np.concatenate([rows[:size] for rows in classes]))


def balancing_cap(labels: np.ndarray, total: float) -> int:
    """The one cap on every class that leaves closest to `total` images."""
    sizes = np.unique(labels, return_counts=True)[1]
    # A cap of k keeps one more image than k - 1 from every class that has at least k.
    kept = np.cumsum(np.cumsum(np.bincount(sizes)[::-1])[::-1][1:])
    return int(np.abs(kept - total).argmin()) + 1


def keep_probabilities(weights: np.ndarray, gamma: float) -> np.ndarray:
    """Background Resampling keeps image i with probability min(1, gamma N w_i / sum(w))."""
    return np.minimum(1, gamma * len(weights) * weights / weights.sum())
