"""What the commands show: messages, warnings and progress bars."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from taxasieve.core import progress
from taxasieve.core.errors import log

# Markup is off because labels and paths are users' text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            err.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            err.print(record.getMessage())


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[progress.Advance]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=err, refresh_per_second=2, speed_estimate_period=300) as bars:
        task = bars.add_task(description, total=total)
        yield lambda steps: bars.advance(task, steps)


def written(output: Path, name: str | None = None) -> Path:
    """The file `output`, or `name` in that folder; or ours beside it, if that is the user's."""
    from taxasieve.core.outputs import file_of, written_as  # This loads Polars.

    return file_of(output, name) if name else written_as(output)


def attach() -> None:
    """Show the library's notes, warnings and progress on standard error."""
    log.handlers = [_Handler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    progress.display.set(_bar)
