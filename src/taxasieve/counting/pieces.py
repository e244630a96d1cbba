"""Reads the individuals of each sample or period, in pieces that are counted as a whole."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.samples import period_of
from taxasieve.store.individuals import has_pooled, individuals, unlearnt_individuals
from taxasieve.store.pooling import class_codes
from taxasieve.store.results import ResultsFolder, probabilities_of
from taxasieve.store.validation import drift_features

# A larger sample is corrected in pieces, to bound the memory.
_LARGEST_PIECE = 100_000
_KIND = ("unit", "weight", "audited")


@dataclass(frozen=True)
class Piece:
    """Individuals of one unit that all have one `weight`: 1 / their subsample fraction.

    `rows` are from `individuals`, with a person's `decision` and `who` made it. `predicted` and
    `decided` are positions among all labels, of which the model's classes come first.
    """

    unit: str
    weight: float
    # Whether they were in the pool of an audit.
    audited: bool
    rows: pl.DataFrame

    @cached_property
    def scores(self) -> np.ndarray:
        return probabilities_of(self.rows)

    @cached_property
    def looks(self) -> np.ndarray:
        return drift_features(self.rows, self.scores)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.rows["predicted"].to_numpy()

    @cached_property
    def decided(self) -> np.ndarray:
        return self.rows["decided"].to_numpy()

    @cached_property
    def per_specimen(self) -> bool:
        return has_pooled(self.rows)


def read_pieces(
    results: ResultsFolder,
    samples: pl.DataFrame,
    decisions: pl.DataFrame,
    labels: list[str],
    some: bool = False,
) -> Iterator[Piece]:
    """Each piece, as soon as all of its unit has been read.

    `samples` are from `samples.in_units`, with `audited`, and may be only `some` of them.
    `decisions` has `id`, `label` and `who`. A check that the model has learnt gets the scores that
    it would have had without that.
    """
    waiting = dict(samples.group_by("unit").agg(pl.col("size").sum()).rows())
    rows = results.scan() if samples["fraction"].null_count() else results.some([]).scan()
    shares = rows.filter(pl.col("view") == 0).select("id", own="fraction").drop_nulls()
    fractions = shares.collect(engine="streaming").unique("id")
    homes = samples.select("sample", "period", "unit", "fraction", "audited", sampled="time")
    held: dict[str, dict[tuple[Any, ...], list[pl.DataFrame]]] = defaultdict(
        lambda: defaultdict(list)
    )
    unlearnt = unlearnt_individuals(results)
    for table in individuals(results, samples["sample"] if some else None):
        if unlearnt is not None:
            table = table.update(unlearnt["id", "probabilities", "novelty"], on="id")
        table = _with_decisions(table, decisions).with_columns(period=period_of(samples))
        table = table.join(homes, ["sample", "period"], nulls_equal=True, maintain_order="left")
        table = table.join(fractions, "id", "left", maintain_order="left").with_columns(
            pl.col("time").fill_null(pl.col("sampled")),
            weight=1 / pl.coalesce("fraction", "own", 1.0),
        )
        table = table.with_columns(
            predicted=class_codes(table["prediction"], labels),
            decided=class_codes(table["decision"], labels, UNDECIDED),
        )
        for (unit, *kind), alike in table.partition_by(*_KIND, as_dict=True).items():
            held[unit][tuple(kind)].append(alike)
            waiting[unit] -= alike.height
            size = sum(len(each) for tables in held[unit].values() for each in tables)
            if waiting[unit] <= 0 or size >= _LARGEST_PIECE:
                for (weight, audited), tables in held.pop(unit).items():
                    for own in pl.concat(tables).iter_slices(2 * _LARGEST_PIECE):
                        yield Piece(unit, weight, audited, own)


def _with_decisions(table: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """A label for any image of a specimen is the specimen's. The latest one stands."""
    images = table.select("id", image="ids").explode("image")
    found = labels.rename({"id": "image", "label": "decision"}).join(
        images, "image", maintain_order="left"
    )
    latest = found.unique("id", keep="last").drop("image")
    return table.join(latest, "id", "left", maintain_order="left")
