"""A table of images as an input: `image`, and optionally label, specimen, sample, time, split."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.files import digest
from taxasieve.data.items import Dataset, ReadOptions, Unit, make_items
from taxasieve.formats import cells, naming
from taxasieve.formats.folders import file_stamp
from taxasieve.formats.sheets import ROW, column_key
from taxasieve.formats.tables import read_header, read_table

_UNIT_ROWS = 1000
_SPLIT_SPELLINGS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read the table. An image's path is relative to the table, unless it is absolute."""
    items, problems = _read_items(path, options)
    return Dataset(items, naming.samples_of(items), problems)


def list_units(path: Path, prefix: str, options: ReadOptions) -> Iterator[Unit]:
    """Cut the table into units of work. An image without a sample gets its folder as one."""
    items, problems = _read_items(path, options)
    yield from as_units(items, problems, path, prefix)


def as_units(
    items: pl.DataFrame, problems: tuple[str, ...], path: Path, prefix: str
) -> Iterator[Unit]:
    """Cut the items that the table at `path` lists into units of work."""
    items = items.with_columns(id=prefix + pl.col("id"))
    items = naming.name_items(items, ReadOptions(), default_sample=path.stem)
    for index, chunk in enumerate(items.iter_slices(_UNIT_ROWS)):
        stamp = digest(index, chunk.drop("path").write_csv(), *map(file_stamp, chunk["path"]))
        read = partial(Dataset, chunk, naming.samples_of(chunk), () if index else problems)
        yield Unit(str(path), stamp, read, chunk.height)


def read_splits(table: pl.DataFrame, column: str, path: Path) -> pl.Series:
    """A column as train, val and test, however these are spelled."""
    given = cells.labels(table[column])
    splits = given.str.to_lowercase().replace_strict(_SPLIT_SPELLINGS, default=None)
    fix = "is not a split. Write train, val or test."
    cells.refuse_rows(table, given.is_not_null() & splits.is_null(), column, path, fix)
    return splits


def split_column(columns: list[str], fold: int, path: Path) -> str | None:
    """`split`, or the one of `split1`, `split2`... that `fold` asks for."""
    numbered = {int(m[1]): m[0] for c in columns if (m := re.fullmatch(r"split_?(\d+)", c))}
    if fold == 1 and ("split" in columns or not numbered):
        return "split" if "split" in columns else None
    if fold not in numbered:
        has = f"It has {listing(numbered.values(), 12)}" if numbered else "Leave out --fold"
        raise TaxasieveError(f"{path} has no column 'split{fold}'. {has}.")
    return numbered[fold]


def _read_items(path: Path, options: ReadOptions) -> tuple[pl.DataFrame, tuple[str, ...]]:
    split = split_column(read_header(path, ["image", "label"]), options.fold, path)
    asked = [name for name in (split, options.specimen, options.sample) if name]
    table = read_table(path, ["image"], ["label", "specimen", "sample", "time", *asked])
    ids = cells.filled(table, "image", path).str.replace_all("\\", "/", literal=True)
    ids = ids.str.replace(r"^(\./)+", "")
    fix = "is not the name of a file. Remove the row, or correct the name."
    cells.refuse_rows(table, ids.str.contains(r"[\x00-\x1f]"), "image", path, fix)
    absolute = pl.col("id").str.contains(r"^(/|[A-Za-z]:/)")
    base = path.resolve().parent.as_posix().rstrip("/") + "/"
    items = pl.DataFrame({"id": ids, ROW: table[ROW]}).with_columns(
        path=pl.when(absolute).then("id").otherwise(base + pl.col("id")),
        label=cells.labels(table["label"]) if "label" in table else None,
        specimen=_names(table, ids, "specimen", options.specimen, path),
        sample=_names(table, ids, "sample", options.sample, path),
        time=cells.times(table, "time", path) if "time" in table else None,
        split=read_splits(table, split, path) if split else None,
    )
    naming.require_matches(items, options)
    return _without_repeats(items, path)


def _names(
    table: pl.DataFrame, ids: pl.Series, role: str, asked: str | None, path: Path
) -> pl.Series | None:
    """The specimens or samples: from the column that is asked for, a regex, or the usual column."""
    column = column_key(asked or role)
    if column in table:
        return cells.labels(table[column]) if role == "specimen" else table[column]
    if asked is None:
        return None
    if re.fullmatch(r"[\w ]+", asked):
        raise TaxasieveError(
            f"{path} has no column '{asked}' for --{role}. "
            f"Its columns are {listing(read_header(path, ['image']), 12)}."
        )
    return naming.capture(ids, asked, f"--{role}")


def _without_repeats(items: pl.DataFrame, path: Path) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Keep one of several equal rows, and refuse rows that disagree about one image."""
    distinct = items.unique(items.drop(ROW).columns, keep="first", maintain_order=True)
    clashes = distinct.filter(pl.col("id").is_duplicated())
    if clashes.height:
        image = clashes["id"][0]
        first, second = clashes.filter(pl.col("id") == image)[ROW][:2]
        raise TaxasieveError(
            f"{path}, rows {first} and {second} say different things about '{image}'. "
            "Keep one of them."
        )
    repeats = items.height - distinct.height
    note = f"{path.name} repeats {repeats:,} of its rows. Each image is used once."
    return make_items(distinct), (note,) if repeats else ()
