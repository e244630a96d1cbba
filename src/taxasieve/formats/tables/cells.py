"""Reads a table's text cells as labels, numbers and times. Errors name the row, value and fix."""

from collections.abc import Mapping, Sequence

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.tables.dates import parse_column, parse_time
from taxasieve.formats.tables.origins import MemoryTable, Origin
from taxasieve.formats.tables.sheets import ROW, is_workbook
from taxasieve.formats.tables.values import DOUBTFUL, MISSING, number

# Columns whose values are far below a thousand, so that 60,125 can only have a decimal comma.
_SMALL: tuple[str, ...] = (
    "latitude",
    "longitude",
    "lat",
    "lon",
    "long",
    "pixel_um",
    "fraction",
    "confidence",
)
_SMALL += ("b", "carbon_share", "share")
# The last mark in 1.500 or 1.500.000 is no proof of the decimal mark.
_NO_PROOF = rf"{DOUBTFUL}|(\.\d+){{2}}$|(,\d+){{2}}$"
# Beyond these, a value is a typing error.
_RANGES = {
    "latitude": (-90, 90, "decimal degrees"),
    "longitude": (-180, 180, "decimal degrees"),
    "pixel_um": (0.001, 100_000, "micrometres"),
    **dict.fromkeys(("depth_m", "depth_min_m", "depth_max_m"), (0, 11_000, "depths in metres")),
}


def refuse_rows(table: pl.DataFrame, bad: pl.Series, column: str, origin: Origin, fix: str) -> None:
    """Stop at the first row where `bad` is true, with "'value' in column 'x' " and then `fix`."""
    if len(rows := bad.fill_null(False).arg_true()):
        row, value = table[ROW][rows[0]], table[column][rows[0]]
        shown = "the empty cell" if value is None else f"'{str(value)[:80]}'"
        place = f"{row} (counted from 0)" if isinstance(origin, MemoryTable) else row
        raise TaxasieveError(f"{origin}, row {place}: {shown} in column '{column}' {fix}")


def filled(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    """A column that needs a value in every row."""
    refuse_rows(table, table[column].is_null(), column, origin, "needs a value. Fill it in.")
    return table[column]


def trimmed(columns: pl.Expr) -> pl.Expr:
    """Cells as text without spaces around it, and null where they are empty."""
    return columns.cast(pl.String).str.strip_chars().replace("", None)


def names(cells: pl.Series) -> pl.Series:
    """The cells as they are, and null for NA."""
    return cells.replace(MISSING, None)


def labels(cells: pl.Series) -> pl.Series:
    """One spelling for one name: composed accents, plain spaces, 3 for 3.0, and null for NA."""
    text = names(cells).str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return text.str.replace(r"^(-?\d+)[.,]0+$", "$1")


def one_spelling(column: str) -> pl.Expr:
    """Names that differ only in case take the first one's spelling."""
    return pl.col(column).first().over(pl.col(column).str.to_lowercase())


def choices(
    table: pl.DataFrame, column: str, origin: Origin, known: Mapping[str, object], fix: str
) -> pl.Series:
    """A column of words as their values in `known`, whose keys are lower-case and hyphenated."""
    text = labels(table[column]).str.to_lowercase().str.replace_all(r"[\s_]+", "-")
    values = text.replace_strict(known, default=None)
    refuse_rows(table, text.is_not_null() & values.is_null(), column, origin, fix)
    return values


def unit_of(column: str) -> str:
    """A regex for the unit that a column's name ends in, as people type it."""
    last = column.rpartition("_")[2]
    typed = {"um": "[u\u03bc]m", "m2": "m[2²]", "m3": "m[3³]", "latitude": "°", "longitude": "°"}
    return typed.get(last, pl.escape_regex(last))


def _without_unit(cells: pl.Series) -> pl.Series:
    return cells.str.replace(rf"(?i)(\d)\s*{unit_of(cells.name)}$", "$1")


def settle_decimals(
    table: pl.DataFrame, columns: Sequence[str], origin: Origin, usual: str | None
) -> pl.DataFrame:
    """Require one decimal mark in these columns: that of their clear cells, or else `usual`.

    1.500 and 1,500 are one and a half if they have that mark, and are otherwise refused.
    """
    mark, example = usual, None
    texts = {name: _without_unit(table[name]) for name in columns}
    for name, text in texts.items():
        marks = text.str.replace(_NO_PROOF, "").str.extract(r"([.,])\d+(?:[eE][+-]?\d+| ?%)?$")
        if not example and len(clear := marks.is_not_null().arg_true()):
            mark, example = marks[clear[0]], f"'{table[name][clear[0]]}' in column '{name}'"
        fix = f"has another decimal mark than {example}. Use the same one in the whole table."
        refuse_rows(table, marks != pl.Series([mark], dtype=pl.String), name, origin, fix)
    for name in (name for name in columns if name not in _SMALL):
        doubtful = texts[name].str.contains(DOUBTFUL)
        settled = texts[name].str.extract("([.,])").eq_missing(mark)
        if is_workbook(origin):
            # A workbook's numbers come without zeros at the end, so this cell was typed as text.
            settled &= ~texts[name].str.ends_with("0")
        fix = "could hold a decimal mark or a thousands mark. Write 1500 for fifteen hundred, "
        typed = texts[name].filter(doubtful).str.extract("([.,])").head(1).str.join().item()
        fix += f"and 1{mark or typed}5000 for one and a half."
        refuse_rows(table, doubtful & ~settled, name, origin, fix)
        table = table.with_columns(
            texts[name].str.replace(",", ".").zip_with(doubtful, table[name])
        )
    return table


def numbers(table: pl.DataFrame, column: str, origin: Origin, small: bool = False) -> pl.Series:
    """A column as finite Float64, null where it is empty or NA."""
    text = names(table[column])
    parsed = number(pl.first(), fills=False, small=small or column in _SMALL)
    values = _without_unit(text).to_frame().select(parsed.alias(column)).to_series()
    fix = "is not a number. Write a plain number, such as 12.5."
    refuse_rows(table, text.is_not_null() & values.is_null(), column, origin, fix)
    return values


def shares(table: pl.DataFrame, column: str, origin: Origin, meaning: str) -> pl.Series:
    """From 0.25, 1/4 or 25%."""
    text = names(table[column]).str.replace(r"\s*%$", "/100")
    parts = text.str.splitn("/", 2).struct.unnest()
    doubt = "could hold a decimal mark or a thousands mark. Write a thousandth as 1/1000."
    refuse_rows(table, parts[:, 1].str.strip_chars().str.contains(DOUBTFUL), column, origin, doubt)
    above, below = (numbers(table.with_columns(p.alias(column)), column, origin) for p in parts)
    values = above / below.fill_null(1)
    bad = text.is_not_null() & ~values.is_between(1e-12, 1).fill_null(False)
    refuse_rows(table, bad, column, origin, f"must be {meaning}.")
    return values


def ranged(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    """A column of positions, depths or pixel sizes."""
    values, (low, high, unit) = numbers(table, column, origin), _RANGES[column]
    fix = f"must be from {low} to {high}. Give {unit}."
    refuse_rows(table, ~values.is_between(low, high), column, origin, fix)
    return values


def times(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    """A column as UTC times. 01/02/2024 is read as the column's other dates require."""
    text = names(table[column])
    by_day = parse_column(text, lambda cell: parse_time(cell, day_first=True))
    by_month = parse_column(text, lambda cell: parse_time(cell, day_first=False))
    best = min(by_day, by_month, key=pl.Series.null_count)
    fix = "Write it as 2024-01-31, 2024-01-31 14:30 or 2024-01-31T14:30+02:00."
    serial = "looks like a spreadsheet's day number. Format the column as dates, and save it again."
    refuse_rows(table, text.str.contains(r"^\d{5}([.,]\d+)?$"), column, origin, serial)
    unread = text.is_not_null() & best.is_null()
    refuse_rows(table, unread, column, origin, f"is not a date, or not one clear time. {fix}")
    if by_day.null_count() == by_month.null_count():
        refuse_rows(
            table, by_day != by_month, column, origin, f"could be day or month first. {fix}"
        )
    if best is by_day:
        either = text.str.contains(r"^\d\d/\d\d/\d\d\b")
        refuse_rows(table, either, column, origin, f"could be day or year first. {fix}")
    return best
