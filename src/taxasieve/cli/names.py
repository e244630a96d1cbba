"""`taxasieve names`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Overwrite


def command(
    source: Annotated[Path, Argument(help="A table of taxa, a run or a results folder.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
    service: Annotated[
        str, Option(metavar="ADDRESS", help="WoRMS's REST service.")
    ] = "https://www.marinespecies.org/rest",
    overwrite: Overwrite = False,
) -> None:
    """Look up the taxa's accepted names in WoRMS. This needs the internet."""
    from taxasieve.core.outputs import written_as

    table = taxasieve.names(source, output, service=service, overwrite=overwrite)
    named = f"{table['scientific_name_id'].count():,} of {table.height:,} have a name"
    out.print(f"Wrote {written_as(output)}: {named}")
