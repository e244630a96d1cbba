"""Reads a table's text cells as labels, numbers and times. Errors name the row, value and fix."""

from pathlib import Path
from typing import Literal

import polars as pl

from taxasieve.data.errors import TaxasieveError
from taxasieve.formats import decimals
from taxasieve.formats.dates import from_serial, parse_time
from taxasieve.formats.sheets import ROW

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


def unit_of(column: str) -> str:
    """A regex for the unit that a column's name ends in, as people type it beside a number."""
    last = column.rpartition("_")[2]
    return {"um": "[u\u03bc]m", "latitude": "°", "longitude": "°"}.get(last, pl.escape_regex(last))


def numbers(table: pl.DataFrame, column: str, path: Path, small: bool = False) -> pl.Series:
    """A column as finite Float64, null where it is empty or NA. Decimal commas are understood.

    With `small`, its values are far below a thousand, so no mark in them groups digits.
    """
    cells = table[column].cast(pl.String)
    values = cells.cast(pl.Float64, strict=False)
    plain = values.null_count() == cells.null_count() and values.is_finite().all()
    if plain and (small or not cells.str.contains(decimals.EITHER).any()):
        return values
    text = decimals.digits(names(cells)).str.replace(rf"(?i)(\d){unit_of(column)}$", "$1")
    if not small:
        text, unclear = decimals.without_grouping(text, path)
        fix = "could hold a decimal mark or a thousands mark. Write it as 1234 or as 1.2340."
        refuse_rows(table, unclear, column, path, fix)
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
    # A bare number is one of Excel's day numbers only if they all are.
    parse = from_serial if all(map(from_serial, distinct)) else parse_time
    readings = [
        {text: parse(text, day_first) for text in distinct}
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
