"""Stratified splits that keep specimens, identical images and, where possible, samples whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

TRAIN, VAL, TEST, UNUSED = 0, 1, 2, 3
# A class with fewer specimens is only trained on.
FEWEST_TO_JUDGE = 3


def link(keys: Sequence[np.ndarray]) -> np.ndarray:
    """Number the groups of rows that are joined by sharing any key. A key of -1 joins nothing."""
    rows = len(keys[0])
    sources, targets, nodes = [], [], rows
    for key in keys:
        known = np.flatnonzero(key >= 0)
        sources.append(known)
        targets.append(nodes + key[known].astype(np.int64))
        nodes += int(key.max(initial=-1)) + 1
    edges = np.concatenate(sources), np.concatenate(targets)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(nodes, nodes))
    return np.unique(connected_components(graph, directed=False)[1][:rows], return_inverse=True)[1]


def straddling(key: np.ndarray, subsets: np.ndarray) -> int:
    """How many keys (from 0 up) have rows on more than one subset."""
    known = (key >= 0) & (subsets != UNUSED)
    pairs = np.unique(key[known].astype(np.int64) * 4 + subsets[known])
    return int((np.bincount(pairs // 4) > 1).sum())


@dataclass(frozen=True)
class SplitUnits:
    """One entry an image: its class, its specimen, and its sample where any are known.

    Identical images count as one specimen, and samples that share a specimen as one sample.
    """

    labels: np.ndarray
    specimens: np.ndarray
    samples: np.ndarray | None = None

    def split(self, test: float, val: float, seed: int) -> tuple[np.ndarray, bool]:
        """Each image's subset, and whether the test subset is made of whole samples."""
        subsets = np.full(len(self.labels), TRAIN, np.int8)
        whole = self.hold_out(subsets, TEST, test, seed)
        self.hold_out(subsets, VAL, val / (1 - test), seed)
        return subsets, whole

    def folds(self, count: int, val: float, seed: int) -> list[np.ndarray]:
        """Grouped k-fold: a specimen, or a sample if there are enough, is tested once."""
        rng = np.random.default_rng(seed)
        groups = self.specimens
        if self.samples is not None and self.samples.max() + 1 >= 2 * count:
            groups = self.samples
        sizes = _specimen_counts(self.labels, self.specimens, groups)
        totals = sizes.sum(0)
        rarest = np.full(sizes.shape[0], np.inf)
        np.minimum.at(rarest, groups, (totals + np.arange(len(totals)) / len(totals))[self.labels])
        fold = np.empty(len(rarest), int)
        fold[np.lexsort((rng.random(len(rarest)), rarest))] = np.arange(len(rarest)) % count
        fold[rarest < FEWEST_TO_JUDGE] = -1
        splits = []
        for index in range(count):
            subsets = np.where(fold[groups] == index, TEST, TRAIN).astype(np.int8)
            untrained = ~np.isin(self.labels, self.labels[subsets == TRAIN])
            subsets[np.isin(groups, groups[untrained])] = TRAIN
            self.hold_out(subsets, VAL, val * count / (count - 1), seed + index)
            splits.append(subsets)
        return splits

    def hold_out(self, subsets: np.ndarray, subset: int, share: float, seed: int) -> bool:
        """Move about `share` of each class from TRAIN to `subset`. True if whole samples moved."""
        rows = np.flatnonzero(subsets == TRAIN)
        if share == 0 or len(rows) == 0:
            return False
        rng = np.random.default_rng([seed, subset])
        labels, specimens = self.labels[rows], self.specimens[rows]
        if self.samples is not None:
            held = _choose(labels, specimens, self.samples[rows], share, rng)
            if 0.35 * share <= held.mean() <= max(2.5 * share, 0.5 * (subset == TEST)):
                subsets[rows[held]] = subset
                return True
        subsets[rows[_choose(labels, specimens, specimens, share, rng)]] = subset
        return False


def _specimen_counts(labels: np.ndarray, specimens: np.ndarray, groups: np.ndarray) -> csr_array:
    """(groups, classes): how many specimens of each class each group has."""
    pairs = specimens.astype(np.int64) * (labels.max() + 1) + labels
    first = np.unique(pairs, return_index=True)[1]
    return coo_array((np.ones(len(first), int), (groups[first], labels[first]))).tocsr()


def _choose(
    labels: np.ndarray,
    specimens: np.ndarray,
    groups: np.ndarray,
    share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Mark whole groups that hold about `share` of each class, leaving it half or more to train."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = _specimen_counts(labels, specimens, groups)
    totals = sizes.sum(0)
    enough = totals >= FEWEST_TO_JUDGE
    wanted = np.maximum(1, np.round(share * totals)) * enough
    spare = np.maximum(totals // 2, wanted) * enough
    taken = np.zeros(len(totals))
    chosen = np.zeros(sizes.shape[0], bool)
    order = rng.permutation(len(chosen))
    single = sizes.sum(1)[order] == 1
    for group in order[~single]:
        span = slice(*sizes.indptr[group : group + 2])
        classes, counts = sizes.indices[span], sizes.data[span]
        # The change in the squared distance from the wanted counts, relative to class size.
        change = (counts * (counts + 2 * (taken - wanted)[classes]) / totals[classes]).sum()
        if change <= 0 and (taken[classes] + counts <= spare[classes]).all():
            chosen[group] = True
            taken[classes] += counts
    lone = order[single]
    lone_labels = sizes.indices[sizes.indptr[lone]]
    for label in np.unique(lone_labels):
        chosen[lone[lone_labels == label][: max(0, int(wanted[label] - taken[label]))]] = True
    return chosen[groups]
