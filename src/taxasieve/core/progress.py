"""Progress of long steps. The library reports it; the command line draws it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda steps: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def task(description: str, total: int | None) -> AbstractContextManager[Advance]:
    """Open a step of `total` parts. Call the result with the number of parts just finished."""
    return display.get()(description, total)


@contextmanager
def hidden() -> Iterator[None]:
    """Show none of the steps that are opened within."""
    token = display.set(_silent)
    try:
        yield
    finally:
        display.reset(token)
