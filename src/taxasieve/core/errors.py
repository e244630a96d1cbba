"""Errors that a user can act on, and the logger for warnings and notes."""

import difflib
import importlib.util
import logging
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

log = logging.getLogger("taxasieve")
_WITHOUT_TORCH = (("darwin", "x86_64"), ("win32", "ARM64"))


class TaxasieveError(Exception):
    """Bad input or a failed step. The message says what to do about it."""


class ImageError(TaxasieveError):
    """One image cannot be read. It costs that image only."""


class PassingImageError(ImageError):
    """The fault lies with the disk or the permissions, and may pass without the file changing."""


@contextmanager
def unsaid() -> Iterator[None]:
    """Hold back warnings that would only repeat earlier ones."""

    def quiet(_: logging.LogRecord) -> bool:
        return False

    log.addFilter(quiet)
    try:
        yield
    finally:
        log.removeFilter(quiet)


def listing(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few names for a message, and count the rest."""
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def nearest(name: str, known: Iterable[str]) -> str:
    """Quote the known names that are most like `name`, ignoring case."""
    folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold(), folded, n=3, cutoff=0)
    return listing(folded[match] for match in matches)


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Stop with the install command unless the modules of an optional extra are present."""
    if any(importlib.util.find_spec(module) is None for module in modules):
        if extra == "train" and (sys.platform, platform.machine()) in _WITHOUT_TORCH:
            raise TaxasieveError(
                f"{purpose} needs PyTorch, which has no current build for Intel Macs or Windows on "
                "Arm. Use the recipe quick or fast, or train elsewhere and copy the run here."
            )
        raise TaxasieveError(
            f"{purpose} needs the '{extra}' extra. "
            f'In your copy of taxasieve, run: pip install ".[{extra}]"'
        )
