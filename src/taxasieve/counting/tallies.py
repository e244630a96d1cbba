"""Goes through the predictions once, and corrects the counts of each sample or day."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import polars as pl

from taxasieve.counting.correction.estimator import UNDECIDED, correct_counts
from taxasieve.counting.correction.reference import Reference
from taxasieve.counting.correction.validation import fit_reference
from taxasieve.counting.taxa import Taxa
from taxasieve.data import progress
from taxasieve.data.individuals import class_codes, individuals
from taxasieve.data.results import Results, probabilities_of

# A larger sample is corrected in pieces, to bound the memory.
_LARGEST_PIECE = 100_000
_COUNTS = ("count", "unreviewed", "validated")
_FIELDS = (*_COUNTS, "estimate", "low", "high")
_WEIGHTED = ("total_validated", "total_estimate", "total_low", "total_high")


def tally(
    results: Results, samples: pl.DataFrame, taxa: Taxa, labels: pl.DataFrame
) -> pl.DataFrame:
    """A row for each `unit` of `samples` and each row of `taxa`, with `method` and `who`.

    `count` is the model's, `unreviewed` the part of it that nobody has labelled, and `validated`
    the number that people gave the label. The `total_` columns weigh each item by 1 / its subsample
    fraction, and `weight` is their mean weight. The limits of pieces are added, not their
    variances, since the pieces share one model's errors.
    """
    units = samples.group_by("unit", maintain_order=True).agg(pl.col("size").sum())
    place = {unit: number for number, unit in enumerate(units["unit"])}
    sums = np.zeros((len(_FIELDS) + len(_WEIGHTED) + 1, units.height, taxa.rows.height))
    reference = cache(partial(fit_reference, results))
    people = [pl.DataFrame(schema=dict.fromkeys(("unit", "decision", "who"), pl.String))]
    with progress.task("Counting", int(units["size"].sum())) as advance:
        for unit, weight, piece in _pieces(results, samples, labels, dict(units.rows())):
            per_specimen = bool((piece["ids"].list.len() > 1).any())
            predicted = class_codes(piece["prediction"], taxa.labels)
            decided = class_codes(piece["decision"].fill_null(""), taxa.labels)
            scores = probabilities_of(piece)
            counts = _count(reference(per_specimen), scores, predicted, decided, taxa)
            weighted = weight * counts[-len(_WEIGHTED) :]
            sums[:, place[unit]] += np.vstack([counts, weighted, weight * weighted[1]])
            people.append(piece.select("unit", "decision", "who").drop_nulls().unique())
            advance(piece.height)
    columns = zip((*_FIELDS, *_WEIGHTED, "weight"), sums.reshape(len(sums), -1), strict=True)
    table = units.join(taxa.rows, how="cross", maintain_order="left_right").with_columns(
        pl.Series(name, values).fill_nan(None) for name, values in columns
    )
    decided_in_unit = pl.col("validated").filter(~pl.col("grouped")).sum().over("unit")
    table = table.with_columns(
        pl.col(_COUNTS).cast(pl.Int64),
        weight=(pl.col("weight") / pl.col("total_estimate")).fill_nan(None),
        method=_method(decided_in_unit),
        remark=pl.lit(None, pl.String),
    )
    names = _names(pl.concat(people), taxa)
    return table.drop("size").join(
        names, ["unit", "label", "grouped"], "left", maintain_order="left"
    )


def _pieces(
    results: Results, samples: pl.DataFrame, labels: pl.DataFrame, waiting: dict[str, int]
) -> Iterator[tuple[str, float, pl.DataFrame]]:
    """Each unit's individuals of one weight, as soon as the `waiting` number has been read."""
    shares = results.scan().filter(pl.col("view") == 0).select("id", own="fraction").drop_nulls()
    fractions = shares.collect(engine="streaming").unique("id")
    homes = samples.select("sample", "unit", "fraction")
    held: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    for table in individuals(results):
        table = _with_decisions(table, labels).join(homes, "sample", maintain_order="left")
        table = table.join(fractions, "id", "left", maintain_order="left")
        table = table.with_columns(weight=1 / pl.coalesce("fraction", "own", 1.0))
        for (unit,), rows in table.partition_by("unit", as_dict=True).items():
            held[unit].append(rows)
            waiting[unit] -= rows.height
            if waiting[unit] <= 0 or sum(map(len, held[unit])) >= _LARGEST_PIECE:
                ready = pl.concat(held.pop(unit)).partition_by("weight", as_dict=True)
                for (weight,), alike in ready.items():
                    yield from ((unit, weight, p) for p in alike.iter_slices(2 * _LARGEST_PIECE))


def _with_decisions(table: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """A label for any image of a specimen is the specimen's. The latest one stands."""
    images = table.select("id", image="ids").explode("image")
    found = labels.rename({"id": "image", "label": "decision"}).join(
        images, "image", maintain_order="left"
    )
    latest = found.unique("id", keep="last").drop("image")
    kept = table.select("id", "ids", "sample", "prediction", "probabilities")
    return kept.join(latest, "id", "left", maintain_order="left")


def _count(
    reference: Reference | None,
    scores: np.ndarray,
    predicted: np.ndarray,
    decided: np.ndarray,
    taxa: Taxa,
) -> np.ndarray:
    """The `_FIELDS` of one piece, for each row of `taxa`. A limit that is unknown is NaN."""

    def tallied(codes: np.ndarray) -> np.ndarray:
        return taxa.members @ np.bincount(codes, minlength=len(taxa.labels))

    rest = decided == UNDECIDED
    unreviewed, validated = tallied(predicted[rest]), tallied(decided[~rest])
    members = taxa.members[:, : taxa.classes]
    if not rest.any():
        limits = np.array([validated] * 3)
    elif reference is None:
        limits = np.array([validated + unreviewed, *np.full((2, len(members)), np.nan)])
    else:
        known = decided < taxa.classes
        counts = correct_counts(reference, scores[known], predicted[known], decided[known])
        interval = counts.interval(members)
        limits = np.array([interval.estimate, interval.low, interval.high]) + tallied(
            decided[~known]
        )
        # The model cannot say how many more there are of a taxon that it does not know.
        limits[2, ~members.any(axis=1)] = np.nan
    return np.vstack([tallied(predicted), unreviewed, validated, limits])


def _method(decided: pl.Expr) -> pl.Expr:
    cases = {
        "empty": pl.col("size") == 0,
        "reviewed": decided == pl.col("size"),
        "uncorrected": pl.col("low").is_null(),
        "at least": pl.col("high").is_null(),
        "corrected and reviewed": decided > 0,
    }
    return pl.coalesce(
        *(pl.when(holds).then(pl.lit(name)) for name, holds in cases.items()), pl.lit("corrected")
    )


def _names(people: pl.DataFrame, taxa: Taxa) -> pl.DataFrame:
    """Who labelled each unit's items of each label and group, in Darwin Core's list form."""
    own = people.rename({"decision": "label"}).with_columns(grouped=False)
    groups = own.with_columns(pl.col("label").replace(taxa.groups or {}), grouped=True)
    both = pl.concat([own, groups]).group_by("unit", "label", "grouped")
    return both.agg(pl.col("who").unique().sort().str.join(" | "))
