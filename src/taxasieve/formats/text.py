"""From the bytes of a text file to its text: UTF-16 by its mark, UTF-8, or else Windows-1252."""

from pathlib import Path
from typing import TextIO

from bs4 import UnicodeDammit

_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_LOOKED_AT = 2**24


def decoded(data: bytes) -> str:
    """With every line end as a line feed."""
    text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def open_text(path: Path) -> TextIO:
    """For files too large to hold. The encoding is that of their first lines."""
    with path.open("rb") as file:
        head = file.read(_LOOKED_AT)
    lines = head.rpartition(b"\n")[0] if len(head) == _LOOKED_AT else head
    return path.open(
        encoding=UnicodeDammit(lines, user_encodings=_ENCODINGS).original_encoding or "utf-8"
    )
