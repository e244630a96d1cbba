"""Arguments that take one value or several."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from taxasieve.data.files import StrPath


def several(given: StrPath | Iterable[Any]) -> list[Any]:
    """One name or path is a list of one, not of its letters."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def optional_path(given: StrPath | None) -> Path | None:
    return Path(given) if given else None
