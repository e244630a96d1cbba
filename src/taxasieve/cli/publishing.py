"""`taxasieve names` and `publish`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import taxasieve
from taxasieve.cli.console import out, written
from taxasieve.cli.options import Address, Output, Overwrite, given


def names(
    source: Path,
    output: Output,
    service: Address = "https://www.marinespecies.org/rest",
    overwrite: Overwrite = False,
) -> None:
    """Look up the taxa's accepted names in WoRMS. This needs the internet."""
    table = taxasieve.names(**given(locals()))
    named = f"{table['scientific_name_id'].count():,} of {table.height:,} have a name"
    out.print(f"Wrote {written(output)}: {named}")


def publish(
    run: Path,
    output: Output,
    results: Annotated[Path | None, Option(metavar="OUT")] = None,
    examples: Annotated[bool, Option("--examples")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a methods paragraph, a model card, and the model as one file."""
    taxasieve.publish(**given(locals()))
    out.print(f"Wrote methods.md, MODEL_CARD.md and model.zip to {output}")
