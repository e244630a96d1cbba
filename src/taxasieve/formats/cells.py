"""Reads a table's text cells as labels, numbers and times. Errors name the row, value and fix."""

from pathlib import Path
from typing import Literal

import polars as pl

from taxasieve.data.errors import TaxasieveError
from taxasieve.formats.dates import parse_time
from taxasieve.formats.sheets import ROW, open_sheet

DateOrder = Literal["day-first", "month-first"]

# How R, pandas and spreadsheets write an empty cell.
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"]
# Beyond these, a value is a typing error.
_RANGES = {
    "latitude": (-90, 90),
    "longitude": (-180, 180),
    "pixel_um": (0.001, 100_000),
    **dict.fromkeys(("depth_m", "depth_min_m", "depth_max_m"), (0, 11_000)),
}
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# Numbers that can be read in one way only, by their decimal mark.
_SHOWING = {
    decimal: rf"^[+-]?((\d*|\d{{1,3}}([{group}]\d{{3}})+)[{decimal}]\d+([eE][+-]?\d+)?"
    rf"|[1-9]\d{{0,2}}([{group}]\d{{3}}){{2,}})$"
    for decimal, group in (".,", ",.")
}


def refuse_rows(table: pl.DataFrame, bad: pl.Series, column: str, path: Path, fix: str) -> None:
    """Stop at the first row where `bad` is true. `fix` goes on from "'value' in column 'x' "."""
    rows = bad.fill_null(False).arg_true()
    if len(rows):
        value = table[column][rows[0]]
        shown = "the empty cell" if value is None else f"'{str(value)[:80]}'"
        raise TaxasieveError(
            f"{path}, row {table[ROW][rows[0]]}: {shown} in column '{column}' {fix}"
        )


def filled(table: pl.DataFrame, column: str, path: Path) -> pl.Series:
    """A column that needs a value in every row."""
    refuse_rows(table, table[column].is_null(), column, path, "needs a value. Fill it in.")
    return table[column]


def names(cells: pl.Series) -> pl.Series:
    """The cells as they are, and null for NA."""
    return cells.replace(MISSING, None)


def labels(cells: pl.Series) -> pl.Series:
    """One spelling for one name: composed accents, plain spaces, 3 for 3.0, and null for NA."""
    text = pl.first().str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    whole = text.str.replace(r"^(-?\d+)[.,]0+$", "$1")
    return cells.to_frame().select(pl.when(~text.is_in(MISSING)).then(whole)).to_series()


def numbers(table: pl.DataFrame, column: str, path: Path, small: bool = False) -> pl.Series:
    """A column as finite Float64, null where it is empty or NA. Decimal commas are understood.

    With `small`, its values are far below a thousand, so no mark in them groups digits.
    """
    cells = table[column].cast(pl.String)
    values = cells.cast(pl.Float64, strict=False)
    plain = values.null_count() == cells.null_count() and values.is_finite().all()
    if plain and (small or not cells.str.contains(_EITHER).any()):
        return values
    text = _digits(cells).replace(MISSING, None)
    if not small:
        text = _without_grouping(table, text, column, path)
    values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    bad = text.is_not_null() & ~values.is_finite().fill_null(False)
    refuse_rows(table, bad, column, path, "is not a number. Write a plain number, such as 12.5.")
    return values


def ranged(table: pl.DataFrame, column: str, path: Path) -> pl.Series:
    """A column of positions, depths or pixel sizes."""
    (low, high), unit = _RANGES[column], "depths in metres" if "depth" in column else None
    values = numbers(table, column, path, small=unit is None)
    unit = unit or ("micrometres" if column == "pixel_um" else "decimal degrees")
    fix = f"must be from {low} to {high}. Give {unit}."
    refuse_rows(table, ~values.is_between(low, high), column, path, fix)
    return values


def _digits(cells: pl.Series) -> pl.Series:
    plain = cells.str.normalize("NFKC").str.replace_all(r"\s|['\u2019](\d{3})\b", "$1")
    return plain.str.replace("\u2212", "-")


def _marks_shown(text: pl.Series) -> set[str]:
    clear = text.filter(~text.str.contains(_EITHER))
    return {mark for mark, pattern in _SHOWING.items() if clear.str.contains(pattern).any()}


def _without_grouping(table: pl.DataFrame, text: pl.Series, column: str, path: Path) -> pl.Series:
    """Remove thousands marks. What 1.500 means is settled by the column, or else by the file."""
    either = text.str.contains(_EITHER)
    for decimal, group in (".,", ",."):
        sure = text.str.contains(_SHOWING[decimal]) & ~either
        text = text.str.replace_all(group, "", literal=True).zip_with(sure, text)
    if not either.any():
        return text
    shown, (whole, separator) = (
        _marks_shown(_digits(table[column].cast(pl.String))),
        _file_style(path),
    )
    marks, point = shown or whole, text.str.contains(".", literal=True)
    if marks == {","} and separator:
        return text.str.replace(".", "", literal=True).zip_with(either, text)
    if marks == {"."}:
        # One number with a comma among points is more often a slip than a thousand.
        unclear = ~point
    elif "," in marks:
        unclear = point | (marks != {","})
    else:
        # Where decimals have commas, cells are parted by semicolons or tabs, or typed as text.
        typed = text.str.ends_with("0" if separator is None else "00") & (separator != ",")
        unclear = ~point | typed | (separator == ";")
    fix = "could hold a decimal mark or a thousands mark. Write it as 1234 or as 1.2340."
    refuse_rows(table, either & unclear, column, path, fix)
    return text


def _file_style(path: Path) -> tuple[set[str], str | None]:
    """The decimal marks that a table's first rows show, and its separator if it is text."""
    with open_sheet(path, ()) as sheet:
        first = next(sheet.batches, pl.DataFrame({ROW: []})).head(2000).drop(ROW)
        if sheet.separator is None and first.width and first.dtypes != [pl.String] * first.width:
            return {"."}, None
        cells = pl.concat([pl.Series(dtype=pl.String), *first.cast(pl.String)])
        return _marks_shown(_digits(cells.drop_nulls())), sheet.separator


def times(
    table: pl.DataFrame,
    column: str,
    path: Path,
    order: DateOrder | None = None,
    option: str | None = None,
) -> pl.Series:
    """A column as UTC times; one without a zone is taken to be UTC.

    01/02/2024 is read by `order`, or else as the column's other dates require. Where neither
    settles it, the error suggests the command's `option` for the order, if it has one.
    """
    cells = names(table[column])
    distinct = cells.drop_nulls().unique(maintain_order=True).to_list()
    readings = [
        {text: parse_time(text, day_first) for text in distinct}
        for day_first in ([order == "day-first"] if order else [True, False])
    ]
    readings.sort(key=lambda reading: sum(time is None for time in reading.values()))
    kind = pl.Datetime("us", "UTC")
    best, other = (
        cells.replace_strict(reading, default=None, return_dtype=kind)
        for reading in (readings[0], readings[-1])
    )
    iso = "Write dates as 2024-01-31 or 2024-01-31 14:30"
    refuse_rows(
        table,
        cells.is_not_null() & best.is_null(),
        column,
        path,
        f"is not a date, or not one clear time. {iso}.",
    )
    if other.null_count() == best.null_count():
        advice = f"{iso}, or add {option} day-first or month-first." if option else f"{iso}."
        refuse_rows(table, best != other, column, path, f"could be day or month first. {advice}")
    return best
