"""Finds the header in a CSV, Excel or Parquet file, and yields the rows below it in batches."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import fastexcel
import polars as pl

from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.formats.text import open_text

# The row's number as a spreadsheet shows it, for messages.
ROW = "#row"
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_COLUMNS = 20_000
MAX_LINE = 2**21
# In order of preference. R's write.table uses the last.
_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 50
_BLOCK_CHARACTERS = 2**23


@dataclass(frozen=True)
class Sheet:
    """Each batch has `ROW`, and a column named by the position of each header cell: "0", "1"..."""

    header: list[str]
    batches: Iterator[pl.DataFrame]
    separator: str | None = None
    # A sentence on which sheet of a workbook this is, where that is not obvious.
    choice: str | None = None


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
                yield _text(file, path, wanted)
    except UnicodeError as error:
        raise TaxasieveError(
            f"{path} mixes several encodings. Save it as 'CSV UTF-8' or as an Excel workbook."
        ) from error
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, csv.Error) as error:
        reason = str(error).partition("\n")[0]
        raise TaxasieveError(
            f"{path} cannot be read as a table ({reason}). Save or export it again."
        ) from error


def _header_fit(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, int, int]:
    """(wanted names, filled cells, -position) of the row that is most like a header."""
    fits = [(0, 0, 0)]
    for position, row in enumerate(rows):
        keys = [column_key(cell) for cell in row[: MAX_COLUMNS + 1] if cell.strip()]
        found = len(set(keys).intersection(wanted))
        # With no name to go by, the first row that is more than a title wins.
        fits.append((found, len(keys) if found else min(len(keys), 2), -position))
    return max(fits)


def _positions(count: int) -> list[str]:
    if count > MAX_COLUMNS:
        raise csv.Error(f"it has more than {MAX_COLUMNS:,} columns")
    return [str(position) for position in range(count)]


def _excel(path: Path, wanted: Collection[str]) -> Sheet:
    """The first sheet with most of the wanted columns. A hidden one is the last resort."""
    book = fastexcel.read_excel(path)
    found = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        cells = sheet.to_polars()
        head = [[cell or "" for cell in row] for row in cells.head(_HEADER_WITHIN).rows()]
        if head:
            names, _, above = _header_fit(head, wanted)
            shown = sheet.visible == "visible"
            found[name] = (shown and names > 0, names, shown), head[-above], cells, 1 - above
    if not found:
        return Sheet([], iter(()))
    chosen = max(found, key=lambda name: found[name][0])
    fit, header, cells, first = found.pop(chosen)
    choice = None if fit[2] else f"{path}: the hidden sheet '{chosen}' is read, as no other fits."
    if rivals := [name for name, (other, *_) in found.items() if other[1] >= max(fit[1], 1)]:
        choice = (
            f"{path}: the sheet '{chosen}' is read, and not {listing(rivals)}. To use another, "
            "put it first and make sure that it is not hidden."
        )
    cells.columns = _positions(cells.width)
    return Sheet(header, iter([cells.with_row_index(ROW, 1).slice(first)]), choice=choice)


def _parquet(path: Path) -> Sheet:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = table.collect_schema()
    header = [name for name, kind in schema.items() if not kind.is_nested() and kind != pl.Binary]
    renamed = table.select(
        pl.nth(schema.names().index(name)).alias(position)
        for name, position in zip(header, _positions(len(header)), strict=True)
    )
    return Sheet(header, iter(renamed.with_row_index(ROW, 1).collect_batches(chunk_size=50_000)))


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise csv.Error(f"a line is longer than the limit of {MAX_LINE:,} characters")
        yield line


def _text(file: TextIO, path: Path, wanted: Collection[str]) -> Sheet:
    rest = _lines(file)
    if not (head := _next_block(islice(rest, _HEADER_WITHIN), 2**19)):
        return Sheet([], iter(()))
    if "\0" in head[0].rstrip("\0"):
        raise csv.Error("it is not text")
    head[0] = head[0].lstrip("\ufeff")
    splits = {separator: [_split(line, separator) for line in head] for separator in _SEPARATORS}
    fits = {separator: _header_fit(rows, wanted) for separator, rows in splits.items()}
    # Spaces are in titles and names too, so they must bring out more of the wanted columns.
    spaced = head[-fits[" "][2]]
    others = max(fit[0] for key, fit in fits.items() if key != " ")
    if fits[" "][0] <= others or any(mark in spaced for mark in _SEPARATORS.strip(" ")):
        del fits[" "]
    separator = max(fits, key=lambda each: fits[each])
    above = -fits[separator][2]
    header, body = splits[separator][above], head[above + 1 :]
    if _has_row_names(body, splits[separator][above + 1 :], len(header), separator):
        header = ["", *header]
    _positions(len(header))
    batches = _text_batches(chain(body, rest), path, separator, len(header), above + 2)
    return Sheet(header, batches, separator)


def _has_row_names(lines: list[str], rows: list[list[str]], width: int, separator: str) -> bool:
    """R's write.table starts each row with its name, for which the header has no cell."""
    filled = [(line, row) for line, row in zip(lines, rows, strict=True) if row]
    quoted = all(line.startswith('"') for line, _ in filled)
    numbered = separator != "," and all(row[0].isdecimal() for _, row in filled)
    longer = all(len(row) == width + 1 for _, row in filled) and any(row[-1] for _, row in filled)
    return longer and (quoted or numbered) and len({row[0] for _, row in filled}) == len(filled)


def _split(line: str, separator: str) -> list[str]:
    # A long line is one overlong cell under every separator but its own.
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return []


def _text_batches(
    lines: Iterator[str], path: Path, separator: str, width: int, row: int
) -> Iterator[pl.DataFrame]:
    """Parse a block at a time, so that a table of scores is never held as text."""
    schema = dict.fromkeys(_positions(width), pl.String)
    while block := _next_block(lines):
        even = all(line.count(separator) == width - 1 and '"' not in line for line in block)
        if even and separator != " ":
            # Ten times faster, but less forgiving of quotes and uneven rows.
            data = "".join(block).encode()
            batch = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
        else:
            rows = _careful_rows(block, lines, path, separator, width, row)
            batch = pl.DataFrame(list(rows), schema, orient="row")
        yield batch.with_row_index(ROW, row)
        row += batch.height


def _next_block(lines: Iterator[str], most: int = _BLOCK_CHARACTERS) -> list[str]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line)
        if size > most or len(block) >= 50_000:
            break
    return block


def _careful_rows(
    block: list[str], rest: Iterator[str], path: Path, separator: str, width: int, row: int
) -> Iterator[list[str]]:
    """The block's rows at the header's width. A quoted cell may run on into the `rest`."""
    reader = csv.reader(chain(block, rest), delimiter=separator, skipinitialspace=True, strict=True)
    while reader.line_num < len(block):
        try:
            cells = next(reader)
        except csv.Error as error:
            raise TaxasieveError(
                f"{path}, row {row}: a quotation mark is not closed at the end of its cell. "
                "Close it or remove it."
            ) from error
        if any(cell.strip() for cell in cells[width:]):
            raise TaxasieveError(
                f"{path}, row {row} has {len(cells)} cells, but the header has {width}. Put cells "
                f"that contain {separator!r} in double quotes, and give every column a name."
            )
        yield cells[:width] + [""] * (width - len(cells))
        row += 1
