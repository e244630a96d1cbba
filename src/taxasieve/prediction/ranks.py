"""Answers at the deepest rank of a taxonomy that is probable enough."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from taxasieve.store.taxonomy import Taxonomy

# The rank of an answer that tells a label from others with the same lineage.
LABEL_RANK = "label"


def taxon_codes(taxonomy: Taxonomy, classes: Sequence[str]) -> np.ndarray:
    """(classes, ranks) codes of each class's taxon at each rank; -1 where it has none."""
    taxonomy.require(classes)
    codes: dict[tuple[str, ...], int] = {}
    nodes = np.full((len(classes), len(taxonomy.ranks)), -1)
    for row, label in enumerate(classes):
        lineage = taxonomy.lineages[label]
        for depth, name in enumerate(lineage):
            if name:
                nodes[row, depth] = codes.setdefault(lineage[: depth + 1], len(codes))
    return nodes


class ConfidentRank:
    """Finds the deepest taxon whose classes' summed probability reaches a level."""

    def __init__(self, taxonomy: Taxonomy, classes: Sequence[str]) -> None:
        nodes = taxon_codes(taxonomy, classes)
        members, depths = np.nonzero(nodes >= 0)
        taxa = nodes[members, depths]
        first = np.unique(taxa, return_index=True)[1]
        names = [taxonomy.lineages[classes[members[i]]][depths[i]] for i in first]
        ranks = [taxonomy.ranks[depth] for depth in depths[first]]
        # A label that no taxon singles out, such as a life stage or debris, is its own leaf.
        lineages = [taxonomy.lineages[label] for label in classes]
        leaves = [i for i, line in enumerate(lineages) if not line or lineages.count(line) > 1]
        rows = np.r_[members, leaves].astype(int)
        columns = np.r_[taxa, len(names) + np.arange(len(leaves))]
        self._members = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)))
        self._depths = np.r_[depths[first], [len(lineages[i]) for i in leaves]].astype(np.float32)
        self._names = np.array([*names, *(classes[i] for i in leaves), None], object)
        self._ranks = np.array([*ranks, *[LABEL_RANK] * len(leaves), None], object)

    def __call__(
        self, probabilities: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(taxon, rank, confidence) for each row of (rows, classes) probabilities.

        They are None, None and NaN where no taxon reaches the level, or the row is NaN.
        """
        sums = np.minimum(probabilities @ self._members, 1)
        reached = sums >= level
        best = np.where(reached, 2 * self._depths + sums, -1).argmax(axis=1)
        rows = np.arange(len(sums))
        found = reached[rows, best]
        chosen = np.where(found, best, -1)
        return self._names[chosen], self._ranks[chosen], np.where(found, sums[rows, best], np.nan)
