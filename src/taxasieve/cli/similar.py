"""`taxasieve similar`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Overwrite, Threads


def command(
    results: Annotated[Path, Argument(metavar="OUT", help="The folder of `explore` or `predict`.")],
    examples: Annotated[list[str], Argument(metavar="EXAMPLE...", help="Ids, or image files.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
    unlike: Annotated[
        list[str] | None, Option(metavar="EXAMPLE", help="A wrong find. Repeatable.")
    ] = None,
    top: Annotated[int | None, Option(metavar="N", help="List only the best N.")] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """List the images that are most like some examples."""
    from taxasieve.core.outputs import written_as

    table = taxasieve.similar(
        results,
        examples,
        output,
        unlike=unlike or (),
        top=top,
        threads=threads,
        overwrite=overwrite,
    )
    out.print(f"Wrote {table.height:,} images to {written_as(output)}, the most similar first")
