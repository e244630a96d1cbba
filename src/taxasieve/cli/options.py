"""The kinds of option that several commands share, and how they reach the public functions."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from taxasieve.core.threads import allowed_cores


def given(parameters: Mapping[str, Any], *, but: str | None = None) -> dict[str, Any]:
    """A command's `locals()` as keyword arguments. What is None is left to the function."""
    return {name: value for name, value in parameters.items() if value is not None and name != but}


def _limit_libraries(threads: int | None) -> int | None:
    """The libraries size their thread pools as they load, and would take the whole machine."""
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        if threads or name not in os.environ:
            os.environ[name] = str(threads or allowed_cores())
    return threads


ResultsPath = Annotated[Path, Argument(metavar="OUT")]
Output = Annotated[Path, Option("--output", "-o")]
Threads = Annotated[int | None, Option(min=1, max=1024, callback=_limit_libraries)]
Seed = Annotated[int | None, Option(min=0)]
Number = Annotated[int | None, Option(metavar="N")]
PixelSize = Annotated[float | None, Option(metavar="MICROMETRES")]
Name = Annotated[str | None, Option(metavar="NAME")]
Address = Annotated[str | None, Option(metavar="ADDRESS")]
ColumnName = Annotated[str | None, Option(metavar="COLUMN")]
By = Annotated[str, Option(metavar="sample|site|day|week|month|COLUMN")]
ColumnOrRegex = Annotated[str | None, Option(metavar="COLUMN_OR_REGEX")]
# A flag whose name is not spelt out also gets a --no- form.
Overwrite = Annotated[bool, Option("--overwrite")]
Unvalidated = Annotated[bool, Option("--unvalidated")]
Nested = Annotated[bool, Option("--nested")]
Page = Annotated[bool, Option("--page")]
Measure = Annotated[bool, Option("--measure")]
