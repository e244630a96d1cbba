"""From the bytes of a text file to its text: UTF-8, UTF-16 by its mark, or else Windows-1252."""

import math
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

# The first that fits is taken: a table has too little prose to tell code pages apart by its words.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_LOOKED_AT = 2**24


def _encoding(data: bytes) -> str:
    fits = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((fit.encoding for fit in fits), key=_ENCODINGS.index)


def decoded(data: bytes) -> str:
    """The text of a file's bytes, with every line end as a line feed."""
    text = data.decode(_encoding(data)).removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def open_text(path: Path) -> TextIO:
    """Open a file that may be too large to hold, in the encoding of its first lines."""
    with path.open("rb") as file:
        head = file.read(_LOOKED_AT)
    lines = head.rpartition(b"\n")[0] if len(head) == _LOOKED_AT else head
    return path.open(encoding=_encoding(lines))
