"""A prediction table as integer codes, which is how every score takes it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from taxasieve.evaluation.scores.confusion import ConfusionCounts
from taxasieve.formats.tables.prediction_tables import SCORE
from taxasieve.store.items import OTHER
from taxasieve.store.pooling import (
    SPECIMEN,
    LearntPooling,
    ModelPooling,
    class_codes,
    mean_scores,
    vote,
)


@dataclass(frozen=True)
class Answers:
    """True and predicted class codes, one row an item. `scores` is (items, classes).

    Rows with one code in `specimens` are not independent: they show the same animal, or are the
    same image in several folds.
    """

    classes: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    specimens: np.ndarray
    folds: np.ndarray
    fold_names: list[str]
    scores: np.ndarray | None

    @property
    def right(self) -> np.ndarray:
        return self.truth == self.predicted

    def counts(self) -> ConfusionCounts:
        """(folds, classes) counts."""
        shape = len(self.fold_names), len(self.classes)
        offset = self.folds * shape[1]
        flat = ConfusionCounts.of(offset + self.truth, offset + self.predicted, shape[0] * shape[1])
        return ConfusionCounts.from_errors(*(n.reshape(shape) for n in (flat.tp, flat.fp, flat.fn)))

    def totals(self) -> ConfusionCounts:
        """(classes,) counts, of all folds together."""
        return ConfusionCounts.of(self.truth, self.predicted, len(self.classes))

    def voted(self, pooling: ModelPooling = "majority") -> "Answers":
        """One row for each specimen in each fold, and for each true label that it has there."""
        key = (self.specimens * len(self.fold_names) + self.folds) * len(self.classes) + self.truth
        _, first, voters = np.unique(key, return_index=True, return_inverse=True)
        pooled = pooling if isinstance(pooling, LearntPooling) else mean_scores
        means = None if self.scores is None else pooled(voters, self.scores)
        background = self.classes.index(OTHER) if OTHER in self.classes else -1
        return replace(
            self,
            truth=self.truth[first],
            predicted=vote(voters, self.predicted, means, pooling, background),
            specimens=self.specimens[first],
            folds=self.folds[first],
            scores=means,
        )


def in_order(labels: Iterable[str]) -> list[str]:
    """Distinct labels, sorted; by value if all of them are whole numbers."""
    distinct = sorted(set(labels))
    return sorted(distinct, key=int) if all(each.isdecimal() for each in distinct) else distinct


def scored_labels(table: pl.DataFrame) -> list[str]:
    return [name.removeprefix(SCORE) for name in table.columns if name.startswith(SCORE)]


def labels_in(table: pl.DataFrame) -> set[str]:
    return {*table["label"].unique(), *table["prediction"].unique(), *scored_labels(table)}


def encode(table: pl.DataFrame, more_classes: Iterable[str] = ()) -> Answers:
    """Code `label`, `prediction`, and where present `id`, `sample`, `specimen`, `fold`, scores."""
    classes = in_order([*labels_in(table), *more_classes])
    folds = (
        table["fold"].cast(pl.String) if "fold" in table else pl.repeat("1", len(table), eager=True)
    )
    fold_names = in_order(folds.unique())
    return Answers(
        classes,
        class_codes(table["label"], classes),
        class_codes(table["prediction"], classes),
        _specimen_codes(table),
        class_codes(folds, fold_names),
        fold_names,
        score_matrix(table, classes) if scored_labels(table) else None,
    )


def encode_counts(table: pl.DataFrame) -> tuple[list[str], list[str], ConfusionCounts]:
    """The classes, folds and (folds, classes) counts of a table of label, fold, tp, fp, fn, tn."""
    classes, folds = in_order(table["label"]), in_order(table["fold"])
    places = class_codes(table["fold"], folds), class_codes(table["label"], classes)
    given = table.select("tp", "fp", "fn", "tn").to_numpy()
    cells = np.zeros((len(folds), len(classes), 4), np.int64)
    # A class that a fold leaves out is a true negative for each of the fold's items.
    items = np.zeros(len(folds), np.int64)
    items[places[0]] = given.sum(axis=1)
    cells[..., -1] = items[:, None]
    cells[places] = given
    return classes, folds, ConfusionCounts(*np.moveaxis(cells, -1, 0))


def _specimen_codes(table: pl.DataFrame) -> np.ndarray:
    """A row without a specimen is a specimen of its own, shared only by rows with its id."""
    absent = {n: pl.lit(None, pl.String) for n in ("sample", "specimen", "id") if n not in table}
    known = (
        key.rank("dense").cast(pl.Int64) + place * len(table)
        for place, key in enumerate((SPECIMEN, pl.col("id")), 1)
    )
    codes = table.with_columns(**absent).select(pl.coalesce(*known, pl.int_range(pl.len())))[:, 0]
    return np.unique(codes.to_numpy(), return_inverse=True)[1]


def score_matrix(table: pl.DataFrame, classes: list[str]) -> np.ndarray:
    """(rows, classes) Float32. A class without a column scores 0, or the least score if lower."""
    places = [place for place, label in enumerate(classes) if SCORE + label in table]
    columns = table.select(table[SCORE + classes[place]] for place in places)
    scores = np.full((len(table), len(classes)), min(0, *columns.min().row(0)), np.float32)
    # In slices, since converting at once would hold two more copies.
    for start in range(0, len(table), 20_000):
        scores[start : start + 20_000, places] = columns.slice(start, 20_000).to_numpy()
    return scores
