"""The user's tables for an assessment: counts, scores, a reference community and class limits."""

from collections.abc import Collection

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.reading import read_table
from taxasieve.formats.tables.sheets import ROW

MOST_TAXA = 5000
_LARGEST = 1e15


def read_counts(origin: Origin) -> pl.DataFrame:
    """`sample`, `label` and `count`. An empty count is 0, and the rows of one taxon are added."""
    table = read_table(origin, ["sample", "label", "count"], ["estimate"], numbers=["count"])
    if "estimate" in table:
        raise TaxasieveError(
            f"{origin} is from `taxasieve count`, and its column 'count' has the model's mistakes "
            "in it. Give the folder that `predict` wrote."
        )
    table = table.with_columns(_names(table, "sample", origin), _names(table, "label", origin))
    if (taxa := table["label"].n_unique()) > MOST_TAXA:
        raise TaxasieveError(f"{origin} has {taxa:,} labels, and the limit is {MOST_TAXA:,}.")
    table = table.with_columns(_amounts(table, "count", origin).fill_null(0))
    return table.group_by("sample", "label", maintain_order=True).agg(pl.col("count").sum())


def read_scores(origin: Origin) -> dict[str, float]:
    """Each taxon's score. Names that are joined by + score once."""
    table = read_table(origin, ["label", "score"], [], numbers=["score"])
    table = table.with_columns(_names(table, "label", origin))
    members = table.with_columns(pl.col("label").str.split("+")).explode("label")
    _require_once(members, members["label"].str.strip_chars().str.to_lowercase(), "label", origin)
    scores = cells.numbers(table, "score", origin)
    cells.refuse_rows(table, scores.abs() > 1e6, "score", origin, "is too large for a score.")
    return dict(pl.DataFrame([table["label"], scores]).drop_nulls().rows())


def read_reference(origin: Origin) -> dict[str, float]:
    """Each taxon's share of the reference community, from shares, percentages or counts."""
    table = read_table(origin, ["label"], ["share", "count"], numbers=["share", "count"])
    if len(columns := table.drop(ROW, "label").columns) != 1:
        raise TaxasieveError(f"{origin} needs the column 'label', and either 'share' or 'count'.")
    table = table.with_columns(pl.col(columns).str.strip_suffix("%").str.strip_chars())
    names, amounts = _names(table, "label", origin), _amounts(table, columns[0], origin)
    _require_once(table, names.str.to_lowercase(), "label", origin)
    total = float(amounts.sum())
    if not total or (columns == ["share"] and min(abs(total - 1), abs(total / 100 - 1)) > 0.03):
        raise TaxasieveError(
            f"The column '{columns[0]}' of {origin} adds up to {total:g}. Shares must add up to 1 "
            "or to 100, so put what is missing in a row named 'other'."
        )
    return dict(zip(names, amounts.fill_null(0) / total, strict=True))


def read_limits(origin: Origin, indices: Collection[str]) -> pl.DataFrame:
    """`index`, `class`, and the value `from` which it holds, in rising order.

    The lowest class of an index takes all values below the next.
    """
    table = read_table(origin, ["index", "class", "from"], [], numbers=["from"])
    known, fix = {x.replace("_", "-"): x for x in indices}, f"is none of {listing(indices, 12)}."
    cells.filled(table, "index", origin)
    table = table.with_columns(
        cells.choices(table, "index", origin, known, fix),
        _names(table, "class", origin),
        start=cells.numbers(table, "from", origin).fill_null(float("-inf")),
    )
    for column, own in (("class", "class"), ("from", "start")):
        _require_once(table, table.select(pl.struct("index", own)).to_series(), column, origin)
    alone = ~table["index"].is_duplicated()
    cells.refuse_rows(table, alone, "index", origin, "has one class only. Add the one below it.")
    return table.sort("index", "start").select("index", "class", pl.col("start").alias("from"))


def _names(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    return cells.filled(table.with_columns(cells.labels(table[column])), column, origin)


def _amounts(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    values = cells.numbers(table, column, origin)
    cells.refuse_rows(table, ~values.is_between(0, _LARGEST), column, origin, "must be 0 or more.")
    return values


def _require_once(table: pl.DataFrame, keys: pl.Series, column: str, origin: Origin) -> None:
    twice = ~keys.is_first_distinct()
    cells.refuse_rows(table, twice, column, origin, "is there twice. Keep one row.")
