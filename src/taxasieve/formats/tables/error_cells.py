"""A workbook's failed formulas, such as `#DIV/0!`, which fastexcel reads as empty cells.

An empty cell takes a table's default. A volume whose formula has failed must not.
"""

import re
import zipfile
from pathlib import Path
from xml.etree.ElementTree import fromstring

import fastexcel
import polars as pl

_FAILED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]* t="e"[^>/]*>.*?<v>(#[^<]*)</v>')


def cells_with_errors(sheet: fastexcel.ExcelSheet, path: Path) -> pl.DataFrame:
    """The sheet as text, with each error as a CSV file would show it. Only .xlsx files have any."""
    cells = sheet.to_polars()
    if path.suffix.lower() not in (".xlsx", ".xlsm") or cells.is_empty():
        return cells
    with zipfile.ZipFile(path) as book:
        entries = fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        entry = next(each for each in entries if each.get("name") == sheet.name)
        links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
        own = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == own)
        text = book.read("xl/" + target.removeprefix("/").removeprefix("xl/"))
    first = sheet.available_columns()[0].absolute_index
    failed: dict[int, dict[int, str]] = {}
    for letters, row, error in _FAILED.findall(text):
        column = sum((code - 64) * 26**place for place, code in enumerate(letters[::-1])) - 1
        failed.setdefault(column - first, {})[int(row) - 1] = error.decode()
    return cells.with_columns(
        cells.to_series(column).clone().scatter(list(rows), list(rows.values()))
        for column, rows in failed.items()
    )
