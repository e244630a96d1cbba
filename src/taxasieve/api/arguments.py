"""Converts and checks the arguments that several functions share."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath
from taxasieve.store.results import Measuring


def several(given: StrPath | Iterable[Any]) -> list[Any]:
    """One name or path is a list of one, not of its letters."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def resolved(inputs: StrPath | Iterable[StrPath]) -> list[Path]:
    """Each input once, as an absolute path, in the order given."""
    return list(dict.fromkeys(Path(path).resolve() for path in several(inputs)))


def optional_path(given: StrPath | None) -> Path | None:
    return Path(given) if given else None


def measuring(sizes: bool, features: bool, pixel_size: float | None) -> Measuring:
    if pixel_size is not None and not 1e-3 <= pixel_size <= 1e5:
        raise TaxasieveError(
            f"--pixel-size is {pixel_size}. Give the side of a pixel in micrometres, such as 0.36."
        )
    return Measuring(sizes=sizes or features, features=features, pixel_size=pixel_size)
