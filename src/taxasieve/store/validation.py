"""A model's answers for held-out images, as the arrays that counting and the drift check take."""

from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.store.pooling import SPECIMEN, LearntPooling, class_codes, mean_scores, numbered
from taxasieve.store.results import probabilities_of


def drift_features(rows: pl.DataFrame, scores: np.ndarray) -> np.ndarray:
    """(rows, 4): novelty, confidence, log size and log elongation. NaN where one is not known."""
    width, height = (np.log(rows[name].to_numpy(), dtype=float) for name in ("width", "height"))
    shape = np.maximum(width, height), np.abs(width - height)
    return np.column_stack([rows["novelty"].to_numpy().astype(float), scores.max(1), *shape])


class Validation(NamedTuple):
    """One entry an individual. `examples` (classes) counts each class's independent ones."""

    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    looks: np.ndarray
    examples: np.ndarray

    @classmethod
    def of(
        cls, rows: pl.DataFrame, classes: list[str], detector: bool, pooling: LearntPooling | None
    ) -> "Validation | None":
        """None if there are no rows. With a `pooling`, an individual is a specimen.

        Either way, a specimen is one independent example.
        """
        truth = class_codes(rows["label"], classes, len(classes) - 1 if detector else -1)
        rows, truth = rows.filter(pl.Series(truth >= 0)), truth[truth >= 0]
        if rows.is_empty():
            return None
        alone = pl.when(pl.col("specimen").is_null()).then(pl.int_range(pl.len()))
        specimens = numbered(rows.select(pl.struct("label", named=SPECIMEN, alone=alone))[:, 0])
        first = np.unique(specimens, return_index=True)[1]
        examples = np.bincount(truth[first], minlength=len(classes))
        scores = probabilities_of(rows)
        if pooling and rows["specimen"].count():
            novelty = mean_scores(specimens, rows["novelty"].to_numpy())
            scores, truth = pooling(specimens, scores), truth[first]
            rows = rows[first].with_columns(novelty=novelty)
        return cls(scores, truth, rows["weight"].to_numpy(), drift_features(rows, scores), examples)
