"""Finds the header in a CSV, Excel or Parquet file, and yields the rows below it in batches."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import fastexcel
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.tables.error_cells import cells_with_errors
from taxasieve.formats.text import open_text

# The row's number as a spreadsheet shows it, for messages.
ROW = "#row"
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_COLUMNS = 20_000
MAX_LINE = 2**21
_HEADER_WITHIN = 50
_BLOCK_CELLS = 2**20


class Sheet(NamedTuple):
    """Each batch has `ROW`, and a column named by the position of each header cell: "0", "1"..."""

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
def open_sheet(path: Path, wanted: Collection[str]) -> Iterator[Sheet]:
    """Open a table. Its header is the early row that has most of the `wanted` column keys."""
    if not path.is_file():
        state = "is a folder, not a table" if path.is_dir() else "does not exist"
        raise TaxasieveError(f"{path} {state}. Check the path.")
    try:
        if path.suffix.lower() in EXCEL_SUFFIXES:
            yield _excel(path, wanted)
        elif path.suffix.lower() in (".parquet", ".pq"):
            yield _parquet(path)
        else:
            with open_text(path) as file:
                yield _text(_lines(file), path, wanted)
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, csv.Error, UnicodeError) as error:
        reason = str(error).partition("\n")[0]
        raise TaxasieveError(
            f"{path} cannot be read as a table ({reason}). Save it as 'CSV UTF-8' or as a workbook."
        ) from error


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
        if (cells := cells_with_errors(sheet, path).fill_null("")).height:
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


def _parquet(path: Path) -> Sheet:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    header = [n for n, t in table.collect_schema().items() if not t.is_nested() and t != pl.Binary]
    places = dict(zip(header, _positions(len(header)), strict=True))
    rows = table.select(pl.selectors.by_name(header)).rename(places).with_row_index(ROW, 1)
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
    """Polars cannot say in which row a quotation mark or a cell too many is, and `csv` can."""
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
