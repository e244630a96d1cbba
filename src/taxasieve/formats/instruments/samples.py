"""Builds samples from what an instrument's files say of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from taxasieve.core.errors import log
from taxasieve.formats.naming import name_items, require_matches, required_patterns, sample_notes
from taxasieve.formats.reader import joined
from taxasieve.store.items import Dataset, ReadOptions, make_items, make_samples

# The positions that instruments write where nobody gave them one, in this order:
# a blank form, a PlanktoScope's demonstration, a BIODISCOVER's form, and what ifcb-tools fills in.
# To six decimals, no real station is given so by chance.
_DEFAULTS = ((0.0, 0.0), (48.587440, -3.838189), (56.149375, 10.212404), (44.901202, -68.670479))
_WITHIN = 2e-6
_NOTE = (
    "the position {}, {} is what the instrument writes when it has none, and is not used (give the "
    "true one in a sample table)"
)


def one_sample(
    items: pl.DataFrame, notes: Sequence[str], shared: Mapping[str, object], **facts: object
) -> Dataset:
    """A sample with its items and clauses on its faults.

    `shared` has its name under `sample`, and whatever else holds for every item too.
    """
    samples = make_samples(pl.DataFrame([{**shared, **facts, "note": "; ".join(notes) or None}]))
    items = items.with_columns(pl.lit(value).alias(name) for name, value in shared.items())
    return Dataset(make_items(items), samples, sample_notes(samples))


def all_samples(parts: Iterable[Dataset], options: ReadOptions) -> Dataset:
    """Several samples as one dataset, whose items are named by the user's patterns."""
    whole = joined(parts)
    require_matches(items := name_items(whole.items, options), options)
    return replace(whole, items=items)


def warn_of_unused_patterns(options: ReadOptions, sample: str) -> None:
    """For prediction on an instrument that saves each sample, such as a bin, in its own files."""
    if required_patterns(options):
        log.warning(
            f"--sample, --specimen and --time do not apply to {sample}s: each is a sample with "
            "its own time and volume. To pool them, use `taxasieve count --by day`."
        )


def agreed(column: str) -> pl.Expr:
    """An aggregate: the one value of a group's filled cells, or null if they differ."""
    filled = pl.col(column).drop_nulls()
    return pl.when(filled.n_unique() == 1).then(filled.first())


def position(latitude: pl.Expr, longitude: pl.Expr) -> dict[str, pl.Expr]:
    """`latitude` and `longitude`, or for a placeholder only a `position_note`.

    A PlanktoScope puts its cultures and tests at a pole.
    """
    defaults = (
        ((latitude - north).abs() < _WITHIN) & ((longitude - east).abs() < _WITHIN)
        for north, east in _DEFAULTS
    )
    unknown = pl.any_horizontal(latitude.abs() == 90, *defaults).fill_null(False)
    shown = (
        each.cast(pl.String).str.strip_suffix(".0").fill_null("?") for each in (latitude, longitude)
    )
    return {
        "latitude": pl.when(~unknown).then(latitude),
        "longitude": pl.when(~unknown).then(longitude),
        "position_note": pl.when(unknown).then(pl.format(_NOTE, *shown)),
    }
