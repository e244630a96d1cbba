"""Atomic writes, CSV that is safe to open in a spreadsheet, and checksums."""

import codecs
import glob
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, TypeVar

import polars as pl

from taxasieve.core.errors import TaxasieveError

StrPath = str | os.PathLike[str]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

# Windows lets no program replace a file that another has open.
CLOSE_IT = "Close it if it is open in Excel or another program, or else check your permissions"
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_UNFINISHED = ".unfinished"
# Apostrophes are part of the pattern so that guarding and unguarding are exact inverses.
_FORMULA = r"'*[=+\-@\t\r]"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once it is written in full."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_UNFINISHED}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        advice = CLOSE_IT if isinstance(error, PermissionError) else "Check the free space"
        raise TaxasieveError(
            f"Cannot write {path}: {error.strerror or error}. {advice}, then run the command again."
        ) from error
    finally:
        if temporary.exists():
            temporary.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def guard_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text cells and headers that a spreadsheet would run."""
    pattern = f"^({_FORMULA})"
    headers = pl.Series(table.columns).str.replace(pattern, "'$1")
    guarded = table.with_columns(pl.col(pl.String).str.replace(pattern, "'$1"))
    return guarded.rename(dict(zip(table.columns, headers, strict=True)))


def unguard_formulas(table: Frame) -> Frame:
    """Undo `guard_formulas` in the cells of a table that was read back."""
    return table.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA})", "$1"))


def write_csv(path: Path, tables: pl.DataFrame | Iterable[pl.DataFrame]) -> None:
    """Write a table, or a stream of tables with the same columns, as spreadsheet-safe CSV."""
    texts = (
        guard_formulas(table).write_csv(include_header=index == 0, datetime_format=TIME_FORMAT)
        for index, table in enumerate([tables] if isinstance(tables, pl.DataFrame) else tables)
    )
    write_for_excel(path, texts)


def write_for_excel(path: Path, texts: Iterable[str]) -> bool:
    """Write pieces of text as UTF-8, and return whether the file begins with a byte order mark.

    Excel shows accents only after such a mark. Scripts stumble over one, so plain ASCII has none.
    """
    with atomic(path) as temporary, temporary.open("w+b") as file:
        marked = False
        for text in texts:
            if not marked and not text.isascii():
                _prepend(file, codecs.BOM_UTF8)
                marked = True
            file.write(text.encode())
    return marked


def _prepend(file: BinaryIO, start: bytes) -> None:
    with tempfile.SpooledTemporaryFile(2**26) as rest:
        file.seek(0)
        shutil.copyfileobj(file, rest)
        file.seek(0)
        file.write(start)
        rest.seek(0)
        shutil.copyfileobj(rest, file)


def remove_unfinished(folder: Path, *places: str, name: str | None = None) -> None:
    """Remove what `atomic` left when it was killed. `places` are patterns of subfolders."""
    stem = "*" if name is None else glob.escape(name)
    for place in places:
        for path in folder.glob(f"{place}/.{stem}.{'[0-9a-f]' * 8}{_UNFINISHED}"):
            path.unlink(missing_ok=True)


def write_parquet(path: Path, table: pl.DataFrame) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        table.rechunk().write_parquet(file)


def utc_text(seconds: float) -> str:
    """A Unix time in `TIME_FORMAT`."""
    return datetime.fromtimestamp(seconds, UTC).strftime(TIME_FORMAT)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def digest(*parts: object) -> str:
    """A short name that changes whenever the text of any part does."""
    text = "\0".join(map(str, parts))
    return hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=8).hexdigest()
