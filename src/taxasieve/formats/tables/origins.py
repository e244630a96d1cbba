"""Where a table comes from: a file, or a Polars or pandas table in memory."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast, runtime_checkable

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath, atomic

PARQUET_SUFFIXES = (".parquet", ".pq")
# What the folder of a saved copy of a table in memory begins with.
SAVED = ".table-"


@runtime_checkable
class PandasTable(Protocol):
    """What tells a pandas DataFrame. pandas is no dependency, and is never imported."""

    index: Any
    columns: Any
    items: Any


@dataclass(frozen=True, eq=False)
class MemoryTable:
    """A table that was given in memory. Messages call it by `name`, and count its rows from 0."""

    rows: pl.DataFrame
    name: str
    # Where its relative image paths start.
    folder: Path = field(default_factory=Path.cwd)

    def __str__(self) -> str:
        return self.name


# What the readers work on, and name in their messages.
Origin = Path | MemoryTable
# What a user may give for any table.
Table = StrPath | pl.DataFrame | pl.LazyFrame | PandasTable | MemoryTable


def is_one(given: object) -> bool:
    """Whether this is a path or a table, and not a list of them."""
    return isinstance(given, str | os.PathLike | pl.DataFrame | pl.LazyFrame | PandasTable)


def origin_of(given: Table, name: str) -> Origin:
    """The way in for every table. `name` says in messages which one it is, such as "taxonomy".

    An `Origin` is returned as it is, so a table that is read several times is converted once.
    """
    if isinstance(given, MemoryTable):
        return given
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        return _load_table(path) if path.parent.name.startswith(SAVED) and path.is_file() else path
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        rows = given.lazy().collect()
        objects = (column for column in rows if column.dtype == pl.Object)
        return MemoryTable(rows.with_columns(map(_objects_as_text, objects)), f"<{name} table>")
    if isinstance(given, PandasTable):
        return MemoryTable(_from_pandas(given), f"<{name} table>")
    raise TaxasieveError(
        f"The {name} table is of the type {type(given).__name__}. Give a path, or a Polars or "
        "pandas DataFrame."
    )


def optional_origin(given: Table | None, name: str) -> Origin | None:
    """An empty name is no table, as a script's unset variable gives it."""
    absent = given is None or (isinstance(given, str) and not given)
    return None if absent else origin_of(cast(Table, given), name)


def _objects_as_text(column: pl.Series) -> pl.Series:
    """Polars holds `Path`s as Python objects, which it can neither cast nor save."""
    return pl.Series(column.name, [x if x is None else str(x) for x in column], pl.String)


def _from_pandas(table: PandasTable) -> pl.DataFrame:
    """Floats stay numbers, and other cells become the text that `to_csv` would write.

    Named levels of the index come first, unless there is a column of that name.
    """
    levels = [
        (name, table.index.get_level_values(level))
        for level, name in enumerate(table.index.names)
        if name is not None and name not in table.columns
    ]
    columns: dict[str, pl.Series] = {}
    for label, cells in (*levels, *table.items()):
        name = str(label)
        # pandas allows a name twice, and Polars does not. The readers ignore the space.
        while name in columns:
            name += " "
        if cells.dtype.kind == "f":
            columns[name] = pl.Series(cells.to_numpy(na_value=float("nan")), nan_to_null=True)
        else:
            text = cells.astype("string").to_numpy(object, na_value=None)
            columns[name] = pl.Series(text.tolist(), dtype=pl.String)
    return pl.DataFrame(columns)


def save_table(table: MemoryTable, path: Path) -> Path:
    """Write a copy, in a folder named as `SAVED` says, that `origin_of` reads as this table."""
    with atomic(path) as temporary:
        table.rows.write_parquet(
            temporary, metadata={"name": table.name, "folder": str(table.folder)}
        )
    return path


def _load_table(path: Path) -> MemoryTable:
    try:
        facts = pl.read_parquet_metadata(data := path.read_bytes())
        return MemoryTable(pl.read_parquet(data), facts["name"], Path(facts["folder"]))
    except (pl.exceptions.PolarsError, KeyError) as error:
        raise TaxasieveError(f"{path} is damaged. Give the table again.") from error


def image_folder(origin: Origin) -> Path:
    """Where a table's relative image paths start: beside its file, or in the working folder."""
    return origin.folder if isinstance(origin, MemoryTable) else origin.resolve().parent
