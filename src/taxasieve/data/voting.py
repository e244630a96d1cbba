"""One answer for each specimen, from the answers for its images."""

from typing import Literal

import numpy as np
from scipy import sparse

Pooling = Literal["majority", "mean"]


def mean_scores(specimens: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The (specimens, classes) means of (images, classes) scores. Specimens are coded 0, 1..."""
    sizes = np.bincount(specimens)
    images = np.arange(len(specimens))
    membership = sparse.csr_array((np.ones(len(images), scores.dtype), (specimens, images)))
    sums = membership @ scores
    sums /= sizes[:, None]
    return sums


def vote(
    specimens: np.ndarray,
    predicted: np.ndarray,
    means: np.ndarray | None = None,
    pooling: Pooling = "majority",
) -> np.ndarray:
    """Each specimen's class, from the (images,) codes of specimens and of predicted classes.

    `majority` takes the class predicted most often. A tie goes to the higher of the `mean_scores`,
    and without them to the lowest code, so code the labels in sorted order. `mean` takes the class
    with the highest mean score.
    """
    if pooling == "mean":
        if means is None:
            raise ValueError("mean pooling needs the mean scores")
        return means.argmax(axis=1)
    classes = int(predicted.max()) + 1
    pairs, votes = np.unique(specimens.astype(np.int64) * classes + predicted, return_counts=True)
    voter, choice = np.divmod(pairs, classes)
    support = np.zeros(len(pairs)) if means is None else means[voter, choice]
    order = np.lexsort((choice, -support, -votes, voter))
    return choice[order][np.flatnonzero(np.diff(voter[order], prepend=-1))]
