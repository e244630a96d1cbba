"""Goes through the predictions, and adds up the estimates of each sample or period."""

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.counting.audits.checks import RandomChecks
from taxasieve.counting.communities.collecting import Communities
from taxasieve.counting.credits import SEPARATOR
from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.evidence import REVIEWED, PieceCounter
from taxasieve.counting.pieces import read_pieces
from taxasieve.counting.quantities.biomass import Biomass
from taxasieve.counting.taxa import Taxa
from taxasieve.prediction.drift import DriftWatch
from taxasieve.store.results import ResultsFolder

EMPTY = "empty"
_COUNTS = ("count", "unreviewed", "validated")
_FIELDS = (*_COUNTS, "estimate", "low", "high")
_WEIGHTED = ("total_validated", "total_estimate", "total_low", "total_high")


def tally(
    results: ResultsFolder,
    samples: pl.DataFrame,
    taxa: Taxa,
    labels: pl.DataFrame,
    checks: RandomChecks | None,
    method: str | None,
    biomass: Biomass | None,
    communities: Communities | None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each `unit` of `samples` and each row of `taxa`; and each unit's drift.

    `count` is the model's, `unreviewed` the part of it that nobody has labelled, and `validated`
    the number that people gave the label. The `total_` columns weigh each item by 1 / its subsample
    fraction, and `weight` is their mean weight. The limits of pieces are added, not their
    variances, since the pieces share one model's errors. Each piece also goes to `biomass` and
    `communities`.
    """
    samples = samples.with_columns(audited=checks.cover(pl.col("sample")) if checks else False)
    units = samples.group_by("unit", maintain_order=True).agg(pl.col("size").sum())
    counter, watch = PieceCounter(results, taxa, method), DriftWatch(results)
    if checks:
        audited = samples.filter("audited")
        counter.learn_from(checks, read_pieces(results, audited, labels, taxa.labels, some=True))
    if communities and (asked := communities.answered_in(results, samples)).height:
        communities.learn(counter, read_pieces(results, asked, labels, taxa.labels, some=True))
    place, shape = {unit: n for n, unit in enumerate(units["unit"])}, (len(units), len(taxa.rows))
    sums, aside = np.zeros((len(_FIELDS) + len(_WEIGHTED) + 1, *shape)), np.zeros(shape)
    methods, remarks = np.full(shape, EMPTY, object), np.full(shape, None, object)
    vouched, largest = np.ones(shape, bool), np.full(len(units), -1)
    people = [pl.DataFrame(schema=dict.fromkeys(("unit", "decision", "who"), pl.String))]
    with progress.task("Counting", int(units["size"].sum())) as advance:
        for piece in read_pieces(results, samples, labels, taxa.labels):
            found, at, rest = counter(piece), place[piece.unit], piece.decided == UNDECIDED
            codes = piece.predicted, piece.predicted[rest], piece.decided[~rest]
            counts = np.vstack([*map(taxa.by_row, codes), found.limits])
            weighted = piece.weight * counts[-len(_WEIGHTED) :]
            sums[:, at] += np.vstack([counts, weighted, piece.weight * weighted[1]])
            aside[at] += piece.weight * found.aside
            # A unit's method is that of the piece in which the most is left to estimate.
            if rest.sum() > largest[at]:
                methods[at], largest[at] = found.methods, rest.sum()
            remarks[at] = np.where(found.remarks.astype(bool), found.remarks, remarks[at])
            vouched[at] &= found.vouched
            watch.add(piece.unit, piece.rows)
            if biomass:
                biomass.add(piece, found)
            if communities:
                communities.add(piece, counter.evidence(piece), found)
            if not rest.all():
                people.append(piece.rows.select("unit", "decision", "who").drop_nulls().unique())
            advance(piece.rows.height)
    columns = zip((*_FIELDS, *_WEIGHTED, "weight"), sums.reshape(len(sums), -1), strict=True)
    table = units.join(taxa.rows, how="cross", maintain_order="left_right").with_columns(
        *(pl.Series(name, values).fill_nan(None) for name, values in columns),
        method=pl.Series(methods.ravel().tolist(), dtype=pl.String),
        remark=pl.Series(remarks.ravel().tolist(), dtype=pl.String),
        vouched=vouched.ravel(),
        total_aside=aside.ravel(),
    )
    table = table.with_columns(
        pl.col(_COUNTS).cast(pl.Int64),
        weight=(pl.col("weight") / pl.col("total_estimate")).fill_nan(None),
        explanation=_why_none(),
    )
    key, names = ["unit", "label", "grouped"], _names(pl.concat(people), taxa)
    joined = table.drop("size").join(names, key, "left", maintain_order="left")
    return joined, watch.table().rename({"group": "unit"})


def _why_none() -> pl.Expr:
    """Why an interval is 0 to 0."""
    reason = (
        pl.when(method=EMPTY)
        .then(pl.lit("the sample has no readable images, which does not show an absence"))
        .when(method=REVIEWED)
        .then(pl.lit("a person saw every image, and none is this taxon"))
        .otherwise(pl.lit("no image resembles this taxon, though the water may hold some"))
    )
    return pl.when(pl.col("high") == 0).then("0 to 0: " + reason)


def _names(people: pl.DataFrame, taxa: Taxa) -> pl.DataFrame:
    """Who labelled each unit's items of each label and group, in Darwin Core's list form."""
    own = people.rename({"decision": "label"}).with_columns(grouped=False)
    groups = own.with_columns(pl.col("label").replace(taxa.groups or {}), grouped=True)
    both = pl.concat([own, groups]).group_by("unit", "label", "grouped")
    return both.agg(pl.col("who").unique().sort().str.join(SEPARATOR))
