"""Finds the header of a table in any format, and yields the rows below it in batches."""

import csv
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO
from xml.etree.ElementTree import fromstring

import fastexcel
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.tables.origins import PARQUET_SUFFIXES, MemoryTable, Origin
from taxasieve.formats.text import open_text

# The row's number as a spreadsheet shows it, for messages.
ROW = "#row"
_EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_COLUMNS = 20_000
MAX_LINE = 2**21
_HEADER_WITHIN = 50
_BLOCK_CELLS = 2**20
_FAILED_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]* t="e"[^>/]*>.*?<v>(#[^<]*)</v>')


class Sheet(NamedTuple):
    """An open table. Each batch has `ROW`, and columns named by their positions: "0", "1"..."""

    header: list[str]
    batches: Iterable[pl.DataFrame]
    # The decimal mark, unless the cells show another. After a semicolon or a tab it can be either.
    decimal: str | None = "."
    warning: str | None = None


def column_key(name: str) -> str:
    """A column's name without its case, spacing and brackets: "Volume (mL)" gives "volume_ml"."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("/", " per ")
    words = re.sub(r"[\s()\[\].\ufeff-]+", " ", plain).strip()
    return re.sub(r"_? _?", "_", words.replace("\u03bc", "u"))


@contextmanager
def open_sheet(origin: Origin, wanted: Collection[str]) -> Iterator[Sheet]:
    """Open a table. Its header is the early row that has most of the `wanted` column keys."""
    try:
        if isinstance(origin, MemoryTable):
            yield _typed(origin.rows.lazy(), first_row=0)
        elif not origin.is_file():
            state = "is a folder, not a table" if origin.is_dir() else "does not exist"
            raise TaxasieveError(f"{origin} {state}. Check the path.")
        elif is_workbook(origin):
            yield _excel(origin, wanted)
        elif origin.suffix.lower() in PARQUET_SUFFIXES:
            yield _typed(pl.scan_parquet(origin, glob=False, hive_partitioning=False), first_row=1)
        else:
            with open_text(origin) as file:
                yield _text(_lines(file), origin, wanted)
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, csv.Error, UnicodeError) as error:
        reason = str(error).partition("\n")[0]
        fix = "Save it as 'CSV UTF-8' or as a workbook."
        raise TaxasieveError(f"{origin} cannot be read as a table ({reason}). {fix}") from error


def is_workbook(origin: Origin) -> bool:
    return isinstance(origin, Path) and origin.suffix.lower() in _EXCEL_SUFFIXES


def _header(rows: Iterable[Sequence[str]], wanted: Collection[str]) -> tuple[int, int, int]:
    """(wanted names, filled cells, -position) of the row that is most like a header."""
    keys = ([column_key(cell) for cell in row[: MAX_COLUMNS + 1] if cell.strip()] for row in rows)
    fits = ((len(set(row) & set(wanted)), len(row), -place) for place, row in enumerate(keys))
    return max(fits, default=(0, 0, 0))


def _positions(count: int) -> list[str]:
    if count > MAX_COLUMNS:
        raise csv.Error(f"it has more than {MAX_COLUMNS:,} columns")
    return [str(position) for position in range(count)]


def _excel(path: Path, wanted: Collection[str]) -> Sheet:
    """The first visible sheet with most of the wanted columns."""
    book, found = fastexcel.read_excel(path), {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if (cells := _cells_with_errors(sheet, path).fill_null("")).height:
            names, _, above = _header(cells.head(_HEADER_WITHIN).rows(), wanted)
            found[name] = sheet.visible == "visible", names, -above, cells
    if not found:
        return Sheet([], [])
    chosen = max(found, key=lambda name: found[name][:2])
    _, names, above, cells = found.pop(chosen)
    rivals = [name for name in found if found[name][1] >= names]
    warning = f"{path}: the sheet '{chosen}' is read, and not {listing(rivals)}. To use another, "
    warning += "put it first and make sure that it is not hidden."
    cells.columns = _positions(cells.width)
    rows = cells.with_row_index(ROW, 1).slice(above + 1)
    return Sheet(list(cells.row(above)), [rows], warning=warning if rivals else None)


def _cells_with_errors(sheet: fastexcel.ExcelSheet, path: Path) -> pl.DataFrame:
    """The sheet as text, with failed formulas as a CSV file shows them, such as `#DIV/0!`.

    fastexcel reads them as empty cells, which would take a table's default.
    """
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
    for letters, row, error in _FAILED_FORMULA.findall(text):
        column = sum((code - 64) * 26**place for place, code in enumerate(letters[::-1])) - 1
        failed.setdefault(column - first, {})[int(row) - 1] = error.decode()
    return cells.with_columns(
        cells.to_series(column).clone().scatter(list(rows), list(rows.values()))
        for column, rows in failed.items()
    )


def _typed(table: pl.LazyFrame, first_row: int) -> Sheet:
    """A table whose columns already have names and types."""
    kinds = table.collect_schema().items()
    header = [n for n, t in kinds if not t.is_nested() and t not in (pl.Binary, pl.Duration)]
    places = dict(zip(header, _positions(len(header)), strict=True))
    rows = table.select(pl.selectors.by_name(header)).rename(places).with_row_index(ROW, first_row)
    return Sheet(header, rows.collect_batches(chunk_size=50_000))


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise csv.Error(f"a line is longer than the limit of {MAX_LINE:,} characters")
        yield line


def _text(lines: Iterator[str], path: Path, wanted: Collection[str]) -> Sheet:
    head = [line.lstrip("\ufeff") for line in islice(lines, _HEADER_WITHIN)] or [""]
    if "\0" in head[0].rstrip("\0"):
        raise csv.Error("it is not text")
    # R's write.table puts spaces between quoted names, and has no name for its row numbers.
    marks = " " if re.match(r'"[^"]*" "', head[0]) else ",;\t|"
    splits = {mark: [_split(line, mark) for line in head] for mark in marks}
    separator = max(splits, key=lambda mark: _header(splits[mark], wanted))
    above = -_header(splits[separator], wanted)[2]
    header, body = splits[separator][above], chain(head[above + 1 :], lines)
    widths = {len(row) for row in splits[separator][above + 1 :] if row and row[-1]}
    if separator in " \t" and widths == {len(header) + 1} and head[above + 1].startswith('"'):
        header = ["", *header]
    batches = _batches(body, path, separator, _positions(len(header)), above + 2)
    return Sheet(header, batches, "." if separator == "," else None)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A long line is one overlong cell under every separator but its own.
        return []


def _batches(
    lines: Iterator[str], path: Path, separator: str, columns: list[str], row: int
) -> Iterator[pl.DataFrame]:
    """Parse a block at a time, so that a table of scores is never held as text."""
    schema, width = dict.fromkeys(columns, pl.String), len(columns)
    while block := list(islice(lines, _BLOCK_CELLS // (width + 20) + 1)):
        if all(line.count(separator) == width - 1 and '"' not in line for line in block):
            data = "".join(block).encode()
            batch = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
        else:
            rows = _uneven_rows(block, lines, path, separator, width, row)
            batch = pl.DataFrame(list(rows), schema, orient="row")
        yield batch.with_row_index(ROW, row)
        row += batch.height


def _uneven_rows(
    block: list[str], rest: Iterator[str], path: Path, separator: str, width: int, row: int
) -> Iterator[list[str]]:
    """Parse a block with `csv`, which unlike Polars can name the row of a stray quote or cell."""
    reader = csv.reader(chain(block, rest), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        while reader.line_num < len(block):
            cells = next(reader)
            if any(cell.strip() for cell in cells[width:]):
                raise TaxasieveError(
                    f"{path}, row {row} has {len(cells)} cells, but the header has {width}. Put "
                    f"cells that contain {separator!r} in double quotes, and name every column."
                )
            yield cells[:width] + [""] * (width - len(cells))
            row += 1
    except csv.Error as error:
        fix = "is not closed at the end of its cell. Close it or remove it."
        raise TaxasieveError(f"{path}, row {row}: a quotation mark {fix}") from error
