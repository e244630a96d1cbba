"""taxasieve export"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Overwrite


def command(
    results: Annotated[
        Path, Argument(metavar="OUT", help="The results, or the training run, that were reviewed.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The file, or folder, to write.")],
    format: Annotated[
        Literal["table", "folders", "ecotaxa", "audits", "groups"],
        Option(help="A CSV table, class folders, for EcoTaxa, audits' checks, or group labels."),
    ] = "table",
    overwrite: Overwrite = False,
) -> None:
    """Write out the decisions made in `review`."""
    table = taxasieve.export(results, output, format=format, overwrite=overwrite)
    out.print(f"Wrote {table['id'].n_unique():,} decisions to {output}")
