"""The one reader for every table that a user brings: CSV, TSV, Excel or Parquet."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import unguard_formulas
from taxasieve.formats import cells
from taxasieve.formats.sheets import ROW, column_key, open_sheet

SCORE = "score_"
MAX_CLASSES = 2000
_TOTAL = r"(?i)^(grand )?totals?:?$"
# What ends a table that was copied out of a chat or a Markdown page.
_FENCE = "```"


def read_table(
    path: Path,
    required: Sequence[str] = (),
    optional: Collection[str] | None = None,
    scores: str | None = None,
) -> pl.DataFrame:
    """Read a table as trimmed text, null where a cell is empty, with its row numbers in `ROW`.

    Columns are named by `column_key`. Given `optional`, only those and the `required` columns are
    kept. Other columns whose names start with `scores` become Float32 and are named
    `score_<label>`, with the label's own case. Empty rows, repeats of the header and a row of
    totals are dropped.
    """
    needed = [column_key(name) for name in required]
    known = {*needed, *map(column_key, optional or ())}
    with open_sheet(path, known) as sheet:
        names = _names(sheet.header, path, known, optional is None, scores)
        if missing := [name for name in needed if name not in names.values()]:
            found = [name.strip() for name in sheet.header if name.strip()]
            has = f"Its columns are {listing(found, 12)}" if found else "It is empty"
            raise TaxasieveError(
                f"{path} has no column {listing(missing)}. {has}. "
                f"It needs a header row with {listing(needed)}."
            )
        numeric = [n for n in names.values() if scores and n.startswith(SCORE) and n not in known]
        if len(numeric) > MAX_CLASSES:
            raise TaxasieveError(
                f"{path} has scores for {len(numeric):,} classes, and the limit is "
                f"{MAX_CLASSES:,}. Check that the right columns are named."
            )
        if sheet.choice:
            log.warning(sheet.choice)
        rows = (_without_headers(batch, sheet.header, names) for batch in sheet.batches if names)
        batches = [_tidy(batch, names, numeric, path) for batch in rows]
    if not any(batch.height for batch in batches):
        raise TaxasieveError(f"{path} has no rows of data. Check that it was saved in full.")
    return _without_units(pl.concat(batches))


def _without_units(table: pl.DataFrame) -> pl.DataFrame:
    """Drop a row under the header that only repeats the units in the columns' names."""
    first = table.drop(ROW).row(0, named=True)
    typed = {name: column_key(str(cell)) for name, cell in first.items() if cell is not None}
    units = all(re.fullmatch(f"({cells.unit_of(name)})?", cell) for name, cell in typed.items())
    return table.slice(1) if units and table.height > 1 and len(typed) < len(first) else table


def read_header(path: Path, wanted: Collection[str]) -> list[str]:
    """The keys of a table's columns, without reading its rows."""
    with open_sheet(path, set(map(column_key, wanted))) as sheet:
        return [column_key(name) for name in sheet.header if name.strip()]


def _names(
    header: list[str], path: Path, known: set[str], keep_all: bool, scores: str | None
) -> dict[str, str]:
    """From the position of each column that is kept to its name."""
    titles = unguard_formulas(pl.DataFrame({"title": header}, {"title": pl.String}))["title"]
    names: dict[str, str] = {}
    prefix = "(?i)^" + r"[\s_-]".join(map(pl.escape_regex, re.split(r"[\s_-]", scores or "")))
    titles = titles.str.strip_chars()
    labels = cells.labels(titles.str.replace(prefix, "").str.strip_chars())
    for position, (title, scored, label) in enumerate(
        zip(titles, titles.str.contains(prefix), labels, strict=True)
    ):
        key = column_key(title)
        if scores and key not in known and scored:
            if label:
                names[str(position)] = SCORE + label
        elif key in known or (keep_all and key and key != ROW):
            names[str(position)] = key
    kept = pl.Series(list(names.values()), dtype=pl.String)
    if twice := kept.filter(kept.is_duplicated()).unique(maintain_order=True).to_list():
        raise TaxasieveError(f"{path} has two columns named {listing(twice)}. Rename one of them.")
    return names


def _without_headers(batch: pl.DataFrame, header: list[str], names: dict[str, str]) -> pl.DataFrame:
    """Tables that were pasted one below another each bring their header."""
    same = (
        pl.col(place).cast(pl.String).str.strip_chars(' "\ufeff').str.to_lowercase()
        == header[int(place)].strip().lower()
        for place in list(names)[:4]
    )
    return batch.filter(~pl.all_horizontal(same).fill_null(False))


def _tidy(
    batch: pl.DataFrame, names: dict[str, str], numeric: list[str], path: Path
) -> pl.DataFrame:
    first = batch["0"].cast(pl.String).str.strip_chars().fill_null("")
    is_total = first.str.contains(_TOTAL)
    for row in batch[ROW].filter(is_total):
        log.warning(f"{path}, row {row} holds totals, so it is left out.")
    batch = batch.filter(~is_total & (first != _FENCE)).select(ROW, *names).rename(names)
    as_numbers = {name: batch[name].cast(pl.Float32, strict=False) for name in numeric}
    clean = {name: each for name, each in as_numbers.items() if not each.has_nulls()}
    text = [batch[name].cast(pl.String) for name in names.values() if name not in clean]
    trimmed = pl.col(pl.String).str.strip_chars().replace("", None)
    batch = unguard_formulas(batch.with_columns(*clean.values(), *text).with_columns(trimmed))
    if not clean:
        batch = batch.filter(
            batch.drop(ROW).select(pl.any_horizontal(pl.all().is_not_null()))[:, 0]
        )
    return batch.with_columns(
        cells.numbers(batch, name, path, small=True).cast(pl.Float32)
        for name in numeric
        if name not in clean
    )
