"""Which images a search for a class learns from, and which it offers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.reviewing.queues.ledger import Labels, Ledger
from taxasieve.store.review.image_labels import UNSURE

_MOST_OF_OTHER_CLASSES = 5000


class Search(NamedTuple):
    """The numbers of the examples and counter-examples, and a mask of what may be found."""

    yes: np.ndarray
    no: np.ndarray
    offered: np.ndarray


def plan_search(ledger: Ledger, labels: Labels, ids: Sequence[str], label: str | None) -> Search:
    """For more like `ids`, and like all that a person gave the `label`.

    Another label rules an image out only if it was chosen in preference to this one. It was not if
    this class was yet to be made, or if the examples have since been taken out of that very class.
    So a class can be split off.
    """
    examples, offered = np.array(ledger.numbers(ids), int), ~labels.marks(UNSURE)
    if label is None:
        return Search(examples, np.zeros(0, int), offered)
    own, others = (labels.seen.filter((pl.col("label") == label) == is_) for is_ in (True, False))
    made = own["action"].min() if own.height else labels.revision + 1
    taken = own.filter(pl.col("number").is_in(examples.tolist()))["action"].max() or 0
    parent = pl.col("label").cast(pl.String).is_in(list(ledger.outranked(ids, labels.history)))
    doubtful = (pl.col("action") < made) | (parent & (pl.col("action") < taken))
    unlike = others.filter(~doubtful)["number"].to_numpy()
    refused = np.flatnonzero(labels.marks(pl.col("refused").list.contains(label).fill_null(False)))
    same = own["number"].to_numpy()
    offered[np.r_[same, unlike, refused]] = False
    some = unlike[:: len(unlike) // _MOST_OF_OTHER_CLASSES + 1]
    yes = np.union1d(np.setdiff1d(examples, np.r_[unlike, refused]), same)
    return Search(yes, np.setdiff1d(np.r_[some, refused], same), offered)
