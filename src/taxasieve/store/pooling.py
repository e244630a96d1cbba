"""Numbers labels and individuals, and pools the answers for an individual's images into one."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

Pooling = Literal["majority", "mean"]
# An individual is a specimen of a sample, or else a single id. Two samples may use one name for
# different specimens.
SPECIMEN = pl.when(pl.col("specimen").is_not_null()).then(pl.struct("sample", "specimen"))
INDIVIDUAL = pl.struct("sample", "specimen", id=pl.when(pl.col("specimen").is_null()).then("id"))
_ROWS_AT_ONCE = 32_768


def add_scores(sums: np.ndarray, specimens: np.ndarray, scores: np.ndarray) -> None:
    """Add each row of `scores` to its specimen's row of `sums`. Specimens are coded 0, 1..."""
    order = np.argsort(specimens, kind="stable")
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        codes, first = np.unique(specimens[rows], return_index=True)
        sums[codes] += np.add.reduceat(scores[rows], first, dtype=sums.dtype)


def mean_scores(specimens: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The (specimens, ...) means of (images, ...) scores."""
    sizes = np.bincount(specimens)
    sums = np.zeros((len(sizes), *scores.shape[1:]), np.result_type(scores, np.float32))
    add_scores(sums, specimens, scores)
    np.divide(sums.T, sizes, out=sums.T, casting="unsafe")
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


def pooling_of(kind: str) -> Pooling:
    """How a specimen's images give one answer. A detector answers by thresholds, so they vote."""
    return "majority" if kind == "detector" else "mean"


def class_codes(labels: pl.Series, classes: Sequence[str], otherwise: int = -1) -> np.ndarray:
    """Each label's position among the classes; `otherwise` for any other label, and for none."""
    known = labels.cast(pl.String).cast(pl.Enum(classes), strict=False)
    return known.to_physical().cast(pl.Int64).fill_null(otherwise).to_numpy(writable=True)


def numbered(values: pl.Series) -> np.ndarray:
    """Number the distinct values from 0, in sorted order; null is -1."""
    return values.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
