"""Reads a table's text cells as labels, numbers and times. Errors name the row, value and fix."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import polars as pl

from taxasieve.data.errors import TaxasieveError
from taxasieve.formats.sheets import ROW

DateOrder = Literal["day-first", "month-first"]

# How R, pandas and spreadsheets write an empty cell.
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"]
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4})(?![\d])[ T,]*(.*)")
_YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d{1,2})[/.-](\d{1,2})(?![\d])[ T,]*(.*)")
_MONTH_NAME = re.compile(
    r"(?:(\d{1,2})\.?[ -]([a-z]{3})[a-z]*|([a-z]{3})[a-z]*\.? (\d{1,2}))[ ,.-]+(\d{4})[ ,]*(.*)",
    re.IGNORECASE,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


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


def labels(cells: pl.Series) -> pl.Series:
    """One spelling for one name: composed accents, plain spaces, 3 for 3.0, and null for NA."""
    text = pl.first().str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    whole = text.str.replace(r"^(-?\d+)[.,]0+$", "$1")
    return cells.to_frame().select(pl.when(~text.is_in(_MISSING)).then(whole)).to_series()


def numbers(table: pl.DataFrame, column: str, path: Path) -> pl.Series:
    """A column as finite Float64, null where it is empty or NA. Decimal commas are understood."""
    cells = table[column].cast(pl.String)
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() == cells.null_count() and values.is_finite().all():
        return values
    text = cells.str.normalize("NFKC").str.replace_all(r"\s", "").str.replace("\u2212", "-")
    text = text.replace(_MISSING, None)
    values = _with_decimal_points(table, text, column, path).cast(pl.Float64, strict=False)
    bad = text.is_not_null() & ~values.is_finite().fill_null(False)
    refuse_rows(table, bad, column, path, "is not a number. Write a plain number, such as 12.5.")
    return values


def _with_decimal_points(
    table: pl.DataFrame, text: pl.Series, column: str, path: Path
) -> pl.Series:
    """Settle the decimal mark from the cells that can be read in one way only."""
    either = text.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    commas = text.str.contains(r"^[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][+-]?\d+)?$") & ~either
    points = text.str.contains(r"^[+-]?(\d*|\d{1,3}(,\d{3})+)\.\d+([eE][+-]?\d+)?$") & ~either
    comma_column = commas.any() and not points.any()
    has_comma = text.str.contains(",", literal=True)
    unclear = either & (has_comma != comma_column) if not points.any() else either & has_comma
    fix = "could hold a decimal mark or a thousands mark. Write it as 1234 or as 1.2340."
    refuse_rows(table, unclear, column, path, fix)
    as_decimal = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    grouped = text.str.contains(r"^[+-]?\d{1,3}(,\d{3})+(\.\d+)?$")
    plain = text.str.replace_all(",", "", literal=True).zip_with(grouped, text)
    return as_decimal.zip_with(commas | either & has_comma, plain)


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
    cells = table[column].replace(_MISSING, None)
    distinct = cells.drop_nulls().unique(maintain_order=True).to_list()
    readings = [
        {text: _parse_time(text, day_first) for text in distinct}
        for day_first in ([order == "day-first"] if order else [True, False])
    ]
    readings.sort(key=lambda reading: sum(time is None for time in reading.values()))
    kind = pl.Datetime("us", "UTC")
    best, other = (
        cells.replace_strict(reading, default=None, return_dtype=kind)
        for reading in (readings[0], readings[-1])
    )
    iso = "Write dates as 2024-01-31 or 2024-01-31 14:30"
    refuse_rows(table, cells.is_not_null() & best.is_null(), column, path, f"is not a date. {iso}.")
    if other.null_count() == best.null_count():
        advice = f"{iso}, or add {option} day-first or month-first." if option else f"{iso}."
        refuse_rows(table, best != other, column, path, f"could be day or month first. {advice}")
    return best


def _parse_time(text: str, day_first: bool) -> datetime | None:
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(_as_iso(text, day_first))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _as_iso(text: str, day_first: bool) -> str:
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, clock = found.groups()
    elif found := _DAY_AND_MONTH.fullmatch(text):
        day, mark, month, year, clock = found.groups()
        # Nobody writes the month first with dots.
        if not day_first and mark != ".":
            day, month = month, day
    elif found := _MONTH_NAME.fullmatch(text):
        day, year, clock = found[1] or found[4], found[5], found[6]
        month = str(_MONTHS.index((found[2] or found[3]).lower()) + 1)
    else:
        return text
    return f"{year}-{month:0>2}-{day:0>2}T{_as_clock(clock)}"


def _as_clock(clock: str) -> str:
    clock = re.sub(r"\s*(UTC|GMT)$", "", clock) or "00:00"
    if found := re.fullmatch(r"(\d{1,2})(:[\d:.]+)\s*([AP])M", clock.upper()):
        return f"{int(found[1]) % 12 + 12 * (found[3] == 'P'):02}{found[2]}"
    return re.sub(r"^(\d):", r"0\1:", clock)
