"""Scores that use a taxonomy."""

from collections.abc import Sequence

import numpy as np

from taxasieve.prediction.ranks import taxon_codes
from taxasieve.store.taxonomy import Taxonomy


def lcse_costs(
    taxonomy: Taxonomy, classes: Sequence[str], truth: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    """The level-aware context-sensitive error of each pair of class codes; LCSE is their mean.

    A wrong answer costs max(1, H - d) / H, where the true label has H ranks and shares the first
    d of them with the prediction.
    """
    nodes = taxon_codes(taxonomy, classes)
    known = nodes[truth] >= 0
    height = np.maximum(known.sum(axis=1), 1)
    shared = (known & (nodes[truth] == nodes[predicted])).sum(axis=1)
    return np.where(truth == predicted, 0, np.maximum(1, height - shared) / height)


def accuracy_by_rank(
    taxonomy: Taxonomy, classes: Sequence[str], truth: np.ndarray, predicted: np.ndarray
) -> dict[str, tuple[float, int]]:
    """For each rank, the accuracy among the items whose truth has that rank, and their number.

    A prediction that stops above the rank is wrong there.
    """
    nodes = taxon_codes(taxonomy, classes)
    scores = {}
    for rank, taxa in zip(taxonomy.ranks, nodes.T, strict=True):
        known = taxa[truth] >= 0
        if known.any():
            right = taxa[truth[known]] == taxa[predicted[known]]
            scores[rank] = float(right.mean()), len(right)
    return scores
