"""Reads the individuals of each sample or period, in pieces that are counted as a whole."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from taxasieve.counting.correction.estimator import UNDECIDED
from taxasieve.counting.samples import period_of
from taxasieve.data.individuals import individuals
from taxasieve.data.labels import class_codes
from taxasieve.data.results import ResultsFolder, probabilities_of
from taxasieve.data.validation import looks_of

# A larger sample is corrected in pieces, to bound the memory.
_LARGEST_PIECE = 100_000


@dataclass(frozen=True)
class Piece:
    """Individuals of one unit that all have one `weight`: 1 / their subsample fraction.

    `rows` are from `individuals`, with a person's `decision` and `who` made it. They are coded by
    `labels`, of which the model's classes come first.
    """

    unit: str
    weight: float
    # Whether they were in the pool of an audit.
    audited: bool
    rows: pl.DataFrame
    labels: list[str]

    @cached_property
    def scores(self) -> np.ndarray:
        return probabilities_of(self.rows)

    @cached_property
    def looks(self) -> np.ndarray:
        return looks_of(self.rows, self.scores)

    @cached_property
    def predicted(self) -> np.ndarray:
        return class_codes(self.rows["prediction"], self.labels)

    @cached_property
    def decided(self) -> np.ndarray:
        return class_codes(self.rows["decision"], self.labels, UNDECIDED)

    @property
    def per_specimen(self) -> bool:
        return bool((self.rows["ids"].list.len() > 1).any())


def read_pieces(
    results: ResultsFolder,
    samples: pl.DataFrame,
    decisions: pl.DataFrame,
    labels: list[str],
    only_audited: bool = False,
) -> Iterator[Piece]:
    """Each piece, as soon as all of its unit has been read.

    `samples` are from `samples.in_units`, with `audited`. `decisions` has `id`, `label` and `who`.
    """
    samples = samples.filter(pl.col("audited") | (not only_audited))
    waiting = dict(samples.group_by("unit").agg(pl.col("size").sum()).rows())
    shares = results.scan().filter(pl.col("view") == 0).select("id", own="fraction").drop_nulls()
    fractions = shares.collect(engine="streaming").unique("id")
    homes = samples.select("sample", "period", "unit", "fraction", "audited", sampled="time")
    held: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    for table in individuals(results, samples["sample"] if only_audited else None):
        table = _with_decisions(table, decisions).with_columns(period=period_of(samples))
        table = table.join(homes, ["sample", "period"], nulls_equal=True, maintain_order="left")
        table = table.join(fractions, "id", "left", maintain_order="left").with_columns(
            pl.col("time").fill_null(pl.col("sampled")),
            weight=1 / pl.coalesce("fraction", "own", 1.0),
        )
        for (unit,), rows in table.partition_by("unit", as_dict=True).items():
            held[unit].append(rows)
            waiting[unit] -= rows.height
            if waiting[unit] <= 0 or sum(map(len, held[unit])) >= _LARGEST_PIECE:
                ready = pl.concat(held.pop(unit)).partition_by("weight", "audited", as_dict=True)
                for (weight, audited), alike in ready.items():
                    for some in alike.iter_slices(2 * _LARGEST_PIECE):
                        yield Piece(unit, weight, audited, some, labels)


def _with_decisions(table: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """A label for any image of a specimen is the specimen's. The latest one stands."""
    images = table.select("id", image="ids").explode("image")
    found = labels.rename({"id": "image", "label": "decision"}).join(
        images, "image", maintain_order="left"
    )
    latest = found.unique("id", keep="last").drop("image")
    return table.join(latest, "id", "left", maintain_order="left")
