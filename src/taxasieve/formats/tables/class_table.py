"""A table that changes classes: `label` and `new_label`, and `id` for single images."""

from typing import NamedTuple

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, nearest
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Table, origin_of
from taxasieve.formats.tables.reading import read_table

_DROP = "drop"


class ClassTable(NamedTuple):
    """The new label of some classes and of some ids; None for those that are dropped."""

    classes: dict[str, str | None]
    ids: dict[str, str | None]


def read_class_table(given: Table, items: pl.DataFrame) -> ClassTable:
    """Read the changes. Each label and id that they name must be among those of `items`."""
    origin = origin_of(given, "class")
    table = read_table(origin, ["new_label"], ["label", "id"])
    table = table.with_columns(
        pl.lit(None, pl.String).alias(name) for name in ("label", "id") if name not in table
    )
    table = table.with_columns(cells.labels(table[name]) for name in ("label", "new_label"))
    fix = f"needs the new name, or '{_DROP}' to leave the images out."
    cells.refuse_rows(table, table["new_label"].is_null(), "new_label", origin, fix)
    single = table["id"].is_not_null()
    fix = "needs the class that changes, unless a column `id` names an image."
    cells.refuse_rows(table, ~single & table["label"].is_null(), "label", origin, fix)
    new = pl.when(pl.col("new_label").str.to_lowercase().str.strip_chars(".") != _DROP).then(
        "new_label"
    )
    found = []
    for column, rows in (("label", table.filter(~single)), ("id", table.filter(single))):
        rows = rows.unique([column, "new_label"], keep="first", maintain_order=True)
        twice = ~rows[column].is_first_distinct()
        fix = "has two new labels. To split a class, name its images in a column `id`."
        cells.refuse_rows(rows, twice, column, origin, fix)
        known = set(items[column].drop_nulls())
        if unknown := [name for name in rows[column] if name not in known]:
            raise TaxasieveError(
                f"{origin} names the {column} {listing(unknown, 3)}, which the data does not have. "
                f"Nearest to '{unknown[0]}' are {nearest(unknown[0], sorted(known)[:5000])}."
            )
        found.append(dict(rows.select(column, new).rows()))
    return ClassTable(*found)
