"""Numbers, positions and times of day from text. What is not understood becomes null."""

from collections.abc import Mapping

import polars as pl

# How R, pandas and spreadsheets write an empty cell.
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"]
# One and a half, or fifteen hundred.
DOUBTFUL = r"^[+\u2212-]?[1-9]\d{0,2}[.,]\d{3}$"
# Thousands marks that can be nothing else: 1 500, 1'500, 1.500,5, 1,500.5, 1.500.000, 1,500,000.
_GROUPED = {
    r"[\s'\u2019]": r"([\s'\u2019]\d{3})+([.,]\d+)?",
    r"\.": r"(\.\d{3})+(,\d+|\.\d{3})",
    ",": r"(,\d{3})+(\.\d+|,\d{3})",
}
# What software writes for "unknown".
_FILL = r"^(9{4,}|-9{3,})([.,]0*)?$"
_DEGREES = (
    r"^(?<sign>-)?(?<d>\d+(?:\.\d+)?)\s*[°º]?\s*(?:(?<m>\d+(?:\.\d+)?)\s*['\u2032]?\s*)?"
    r"(?:(?<s>\d+(?:\.\d+)?)\s*[\"\u2033]?\s*)?(?<side>[NSEW])?$"
)


def stated(text: pl.Expr) -> pl.Expr:
    """The cell, or null if it is empty or NA."""
    return pl.when(~text.is_in([*MISSING, "", "na", "None"])).then(text)


def number(text: pl.Expr, fills: bool = True, small: bool = False) -> pl.Expr:
    """Text as Float64. A decimal comma is understood, unless it could be a thousands mark.

    With `small`, the values are far below a thousand, so it cannot be one. With `fills`, values
    such as 9999 and -999 stand for unknown.
    """
    plain = text.cast(pl.Float64, strict=False)
    rest = pl.when(plain.is_null()).then(text).str.replace("\u2212", "-")
    ungrouped = (
        rest.str.extract(rf"^[+-]?[1-9]\d{{0,2}}{groups}$", 0).str.replace_all(mark, "")
        for mark, groups in _GROUPED.items()
    )
    clear = pl.coalesce(*ungrouped, rest if small else rest.str.replace(DOUBTFUL, ""))
    value = plain.fill_null(clear.str.replace(",", ".").cast(pl.Float64, strict=False))
    stands = ~_is_fill(text) if fills else pl.lit(True)
    return pl.when(stands, value.abs() < 1e15).then(value)


def positive(text: pl.Expr, fills: bool = True) -> pl.Expr:
    value = number(text, fills)
    return pl.when(value > 1e-12).then(value)


def _is_fill(text: pl.Expr) -> pl.Expr:
    return text.str.contains(_FILL)


def degrees(text: pl.Expr, limit: int) -> pl.Expr:
    """From decimal degrees, or degrees, minutes and seconds: `43°41 10`, `7°18.5'W`."""
    parts = text.str.to_uppercase().str.replace_all(",", ".").str.extract_groups(_DEGREES).struct
    whole, minutes, seconds = (parts.field(name).cast(pl.Float64) for name in "dms")
    minutes, seconds = minutes.fill_null(0), seconds.fill_null(0)
    negative = parts.field("sign").is_not_null() | parts.field("side").is_in(["S", "W"])
    spelled = pl.when(minutes < 60, seconds < 60).then(whole + minutes / 60 + seconds / 3600)
    signed = pl.when(negative).then(-spelled).otherwise(spelled)
    value = pl.coalesce(number(text, small=True), signed)
    return pl.when(value.abs() <= limit).then(value)


def depth(text: pl.Expr) -> pl.Expr:
    value = number(text)
    return pl.when(value.is_between(-10, 11_000)).then(value)


def clock(text: pl.Expr) -> pl.Expr:
    """The time since midnight, from HH:MM:SS, HHMMSS or HHMM, whose leading zeros may be lost."""
    whole = text.str.replace(r"^(\d{3,}|\d+:\d+:\d+|0)[.,]\d+$", "$1").str.strip_suffix("Z")
    digits = whole.str.replace_all(r"\b(\d)\b", "0$1").str.replace_all(":", "")
    short = pl.when(digits.str.len_chars() <= 4).then(digits.str.zfill(4) + "00")
    spellings = (short, digits.str.zfill(6))
    time = pl.coalesce(each.str.to_time("%H%M%S", strict=False) for each in spellings)
    return time.cast(pl.Duration("us"))


def unusable(column: str) -> pl.Expr:
    """A clause for a note on why a cell gives no number; null where the cell is empty."""
    why = pl.when(_is_fill(pl.col(column))).then(pl.lit("stands for unknown"))
    return pl.format(f"{column} '{{}}' {{}}", column, why.otherwise(pl.lit("is not understood")))


def fields(lines: pl.Series, places: Mapping[str, int], width: int) -> pl.DataFrame:
    """Named fields of lines that are split into lists. A line is `whole` if it has `width`."""
    cells = pl.first().list
    named = {name: cells.get(at, null_on_oob=True).str.strip_chars() for name, at in places.items()}
    return lines.to_frame().select(whole=cells.len() == width, **named)
