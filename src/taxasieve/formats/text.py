"""From the bytes of a text file to its text: UTF-16 by its mark, UTF-8, or else Windows-1252."""

from pathlib import Path
from typing import TextIO

_LOOKED_AT = 2**24


def _read(data: bytes) -> tuple[str, str]:
    """The text and its encoding."""
    if data.isascii():
        return data.decode(), "utf-8"
    from bs4 import UnicodeDammit  # Slow to import, and most files are plain.

    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return found.unicode_markup or "", found.original_encoding or "utf-8"


def decoded(data: bytes) -> str:
    """With every line end as a line feed."""
    return _read(data)[0].replace("\r\n", "\n").replace("\r", "\n")


def open_text(path: Path) -> TextIO:
    """For files too large to hold. The encoding is that of their first lines."""
    with path.open("rb") as file:
        head = file.read(_LOOKED_AT)
    lines = head.rpartition(b"\n")[0] if len(head) == _LOOKED_AT else head
    return path.open(encoding=_read(lines)[1])
