"""Settles whether the mark in a number such as 1.500 parts its decimals or its thousands."""

from pathlib import Path

import polars as pl

from taxasieve.formats.sheets import ROW, open_sheet

EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# For each decimal mark: the other one, and the numbers whose thousands that clearly parts.
_GROUP = {".": ",", ",": "."}
_GROUPED = {
    mark: rf"^[+-]?[1-9]\d{{0,2}}[{other}]\d{{3}}"
    rf"(([{other}]\d{{3}})*[{mark}]\d+|([{other}]\d{{3}})+)$"
    for mark, other in _GROUP.items()
}
_UNGROUPED = r"^[+-]?\d{4}|\d[eE][+-]?\d+$"


def digits(cells: pl.Series) -> pl.Series:
    """Without the spaces and apostrophes that part thousands, and with a plain minus sign."""
    plain = cells.str.normalize("NFKC").str.replace_all(r"\s|['\u2019](\d{3})\b", "$1")
    return plain.str.replace("\u2212", "-")


def without_grouping(text: pl.Series, path: Path) -> tuple[pl.Series, pl.Series]:
    """A column of `digits` from this file without thousands marks, and the cells left in doubt.

    The column's other numbers decide, or else the file's.
    """
    either, given = text.str.contains(EITHER).fill_null(False), text
    for mark, other in _GROUP.items():
        plain = text.str.replace_all(other, "", literal=True)
        text = plain.zip_with(text.str.contains(_GROUPED[mark]), text)
    if not either.any():
        return text, either
    cells, separator = _first_cells(path)
    marks = _decimal_marks(given) or _decimal_marks(cells)
    has_point, never_grouped = text.str.contains(r"\."), given.str.contains(_UNGROUPED).any()
    if len(marks) == 1:
        (mark,) = marks
        foreign = either & ~text.str.contains(mark, literal=True)
        # A workbook's real numbers come with a point, whatever its typed ones have.
        shown = separator is not None and cells.str.contains(_GROUPED[mark]).any()
        thousands = foreign & (text.str.ends_with("00") | shown) & (not never_grouped)
        plain = text.str.replace(_GROUP[mark], "", literal=True)
        return plain.zip_with(thousands, text), foreign & ~thousands
    # Where decimals have commas, cells are parted by semicolons or tabs, or are typed as text.
    typed = text.str.ends_with("0" if separator is None else "00") & (separator != ",")
    doubted = (typed | (separator == ";")) & (not never_grouped)
    return text, either & (~has_point | doubted | bool(marks))


def _decimal_marks(cells: pl.Series) -> set[str]:
    clear = cells.filter(~cells.str.contains(EITHER))
    return {
        mark
        for mark, grouped in _GROUPED.items()
        if clear.str.contains(rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$|{grouped}").any()
    }


def _first_cells(path: Path) -> tuple[pl.Series, str | None]:
    """The cells of a table's first rows as `digits`, and its separator if it is text."""
    with open_sheet(path, ()) as sheet:
        first = next(sheet.batches, pl.DataFrame({ROW: []})).head(2000).drop(ROW)
        cells = pl.concat([pl.Series(dtype=pl.String), *first.cast(pl.String)])
        return digits(cells.drop_nulls()), sheet.separator
