"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from taxasieve.core.threads import allowed_cores


def _limit_libraries(threads: int | None) -> int | None:
    """The libraries size their thread pools as they load, and would take the whole machine."""
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        if threads or name not in os.environ:
            os.environ[name] = str(threads or allowed_cores())
    return threads


Output = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in the output.")]
Seed = Annotated[int | None, Option(min=0, help="The seed of every random choice. Default: 0.")]
TaxonomyFile = Annotated[
    Path | None, Option("--taxonomy", help="A table with a label column and one column a rank.")
]
Specimen = Annotated[
    str | None,
    Option(metavar="COLUMN_OR_REGEX", help="The column, or part of the path, naming the specimen."),
]
Sample = Annotated[
    str | None,
    Option(metavar="COLUMN_OR_REGEX", help="The column, or part of the path, naming the sample."),
]
Time = Annotated[
    str | None,
    Option(metavar="COLUMN_OR_REGEX", help="The column, or part of the path, giving the time."),
]
SampleTable = Annotated[
    Path | None,
    Option(
        "--samples",
        help="A table with sample, and any of time, site, volume_ml, fraction, area_m2, "
        "latitude, longitude and depth_m.",
    ),
]
Reviewer = Annotated[
    str | None, Option(help="The name saved with your decisions. Default: your login name.")
]
Unvalidated = Annotated[
    bool, Option("--unvalidated", help="EcoTaxa: take predicted categories as labels too.")
]
Nested = Annotated[
    bool, Option("--nested", help="The innermost folders are the taxa, inside their taxonomy.")
]
Fold = Annotated[
    int | None, Option(min=1, help="Which of several split columns to use. Default: the first.")
]
Threads = Annotated[
    int | None,
    Option(
        min=1,
        max=1024,
        callback=_limit_libraries,
        help="Cores to use. Default: all that this process is allowed.",
    ),
]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Ray cluster at this address.")
]
