"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
Threads = Annotated[
    int | None, Option(min=1, help="Cores to use. Default: all that this process is allowed.")
]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Ray cluster at this address.")
]
