"""Numbers labels and individuals, and pools the answers for an individual's images into one."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

Pooling = Literal["majority", "mean"]
# An individual is a specimen of a sample, or else a single id. Two samples may use one name for
# different specimens.
SPECIMEN = pl.when(pl.col("specimen").is_not_null()).then(pl.struct("sample", "specimen"))
INDIVIDUAL = pl.struct("sample", "specimen", id=pl.when(pl.col("specimen").is_null()).then("id"))
_ROWS_AT_ONCE = 32_768
# Below this, a probability says little more by being smaller, so no one image can veto a class.
_FLOOR = np.float32(1e-4)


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


class LearntPooling(BaseModel, frozen=True):
    """From the probabilities of a specimen's images to its own. The defaults give their mean.

    It takes a power mean, and raises that to the number of independent images that the specimen's
    are worth. A single image keeps its probabilities.
    """

    # 1 is the arithmetic mean. Towards 0, the geometric one, a class must suit all the images.
    power: float = 1.0
    # How far the images of one specimen repeat each other's evidence, from 0 to 1.
    correlation: float = 1.0
    # It was learnt on specimens of up to this many images, and further ones add no certainty.
    most_images: int = 1

    def terms(self, probabilities: np.ndarray) -> np.ndarray:
        """What is averaged over a specimen's images."""
        return probabilities if self.power == 1 else (probabilities + _FLOOR) ** self.power

    def of_means(self, means: np.ndarray, images: np.ndarray) -> np.ndarray:
        """From the (specimens, classes) means of the `terms`, and each one's number of images."""
        if self.power == self.correlation == 1:
            return means
        if self.power != 1:
            means = np.maximum(means ** (1 / self.power) - _FLOOR, 0)
        counted = np.minimum(images, self.most_images)[:, None].astype(means.dtype)
        worth = counted / (1 + (counted - 1) * self.correlation)
        odds = (means / means.max(1, keepdims=True)) ** worth
        return odds / odds.sum(1, keepdims=True)

    def __call__(self, specimens: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The (specimens, classes) probabilities. Specimens are coded 0, 1..."""
        means = mean_scores(specimens, self.terms(probabilities))
        return self.of_means(means, np.bincount(specimens))


MEAN = LearntPooling()
# `alarms` is a detector's majority, in which all targets stand together against the background.
ModelPooling = Pooling | Literal["alarms"] | LearntPooling


def vote(
    specimens: np.ndarray,
    predicted: np.ndarray,
    means: np.ndarray | None = None,
    pooling: ModelPooling = "majority",
    background: int = -1,
) -> np.ndarray:
    """Each specimen's class, from the (images,) codes of specimens and of predicted classes.

    `majority` takes the class predicted most often. A tie goes to the higher of the `mean_scores`,
    and without them to the lowest code, so code the labels in sorted order. `alarms` first votes in
    that way between the class `background` and all others, so that an animal is not lost when its
    images name different targets. Any other `pooling` takes the highest of the pooled `means`.
    """
    if pooling not in ("majority", "alarms"):
        if means is None:
            raise ValueError("mean pooling needs the mean scores")
        return means.argmax(axis=1)
    classes = int(predicted.max()) + 1
    pairs, votes = np.unique(specimens.astype(np.int64) * classes + predicted, return_counts=True)
    voter, choice = np.divmod(pairs, classes)
    support = np.zeros(len(pairs)) if means is None else means[voter, choice]
    keys = [choice, -support, -votes]
    if pooling == "alarms":
        alarm = choice != background
        if means is not None:
            of_targets = means.sum(1, where=np.arange(means.shape[1]) != background)
            keys.append(-np.where(alarm, of_targets[voter], support))
        keys.append(-np.where(alarm, np.bincount(voter, votes * alarm)[voter], votes))
    order = np.lexsort((*keys, voter))
    return choice[order][np.flatnonzero(np.diff(voter[order], prepend=-1))]


def pooling_of(kind: str, learnt: LearntPooling) -> ModelPooling:
    """How a specimen's images give one answer. A detector answers by thresholds, so they vote."""
    return "alarms" if kind == "detector" else "mean" if learnt == MEAN else learnt


def class_codes(labels: pl.Series, classes: Sequence[str], otherwise: int = -1) -> np.ndarray:
    """Each label's position among the classes; `otherwise` for any other label, and for none."""
    known = labels.cast(pl.String).cast(pl.Enum(classes), strict=False)
    return known.to_physical().cast(pl.Int64).fill_null(otherwise).to_numpy(writable=True)


def numbered(values: pl.Series) -> np.ndarray:
    """Number the distinct values from 0, in sorted order; null is -1."""
    return values.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
