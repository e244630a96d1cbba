"""Takes the individuals of no known class out of a sample, before its taxa are estimated."""

from dataclasses import dataclass, replace

import numpy as np

from taxasieve.counting.estimators.sample import ModelSample, SortingDoubt

# Known taxa can turn up in forms that training lacked. The lower limit allows for this share of the
# sample, and for this many individuals more.
_ODD_SHARE, _ODD_INDIVIDUALS = 0.1, 3
# With this many validation examples, half of what is set aside may still be of a taxon.
_HARDLY_KNOWN = 3
# Many names that each probably have no new ones may well have some between them. So each adds at
# least this many times its mean to the upper limit.
_MEAN_TIMES = 3


@dataclass(frozen=True)
class Sorted:
    """The `rest` of a sample, a mask of those set `aside`, and the limits of how many are new.

    `chance` is each individual's of being new.
    """

    rest: ModelSample
    aside: np.ndarray
    chance: np.ndarray
    low: float
    high: float


def sort_out(sample: ModelSample, set_aside: bool = True) -> Sorted:
    """Under each name, the likely number of new ones is set aside: the most novel.

    The limits of the rest allow for more being new, and for those set aside being known after all.
    A person's decisions stand. Those for labels that the model lacks are not in the rest either.
    """
    rows, size = np.flatnonzero(sample.undecided), len(sample.decided)
    aside, chance = np.zeros(size, bool), np.zeros(size, np.float32)
    if not len(rows):
        return Sorted(sample.of_own_classes(), aside, chance, 0, 0)
    novelty, names = sample.looks[rows, 0], sample.predicted[rows]
    found = sample.errors.world.judge(sample.looks[:, 0], sample.predicted, None, sample.undecided)
    # The most novel images share one rank. Among those, the least confident go first.
    order = np.lexsort((sample.looks[rows, 1], -novelty, names))
    place = np.arange(len(rows)) - np.searchsorted(names[order], names[order])
    aside[rows[order]] = place < set_aside * found.likely.round()[names[order]]
    chance[rows], taken = found.chance[rows], sample.tally(sample.predicted[aside])
    examples, kept = sample.errors.examples, sample.raw - taken
    share = np.maximum(1 / (1 + (examples / _HARDLY_KNOWN) ** 2), kept / max(kept.sum(), 1))
    alike = np.maximum(taken, sample.scores[aside].sum(0))
    doubt = SortingDoubt(
        sample.members @ np.maximum(found.most - taken, 0),
        np.minimum(sample.members @ (alike + share * aside.sum()), aside.sum()),
        sample.of_own_classes().corrected_rows.high if aside.any() else 0,
    )
    rest = replace(sample.of_own_classes(~aside), sorting=doubt)
    low = np.floor(found.fewest.sum() - _ODD_SHARE * len(rows) - _ODD_INDIVIDUALS)
    high = min(np.ceil(np.maximum(found.most, _MEAN_TIMES * found.mean).sum()) + 1, len(rows))
    return Sorted(rest, aside, chance, float(np.clip(low, 0, aside.sum())), max(high, aside.sum()))
