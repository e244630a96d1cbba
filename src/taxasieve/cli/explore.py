"""`taxasieve explore`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Output, Overwrite, Sample, Specimen, Threads, Time


def command(
    inputs: Annotated[
        list[Path], Argument(help="Folders, images, tables, or an instrument's own files.")
    ],
    output: Output,
    groups: Annotated[
        int | None, Option(metavar="N", help="Default: one for 20 images, and at most 2,000.")
    ] = None,
    sample: Sample = None,
    specimen: Specimen = None,
    time: Time = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Sort unlabelled images into groups of look-alikes. It needs no model."""
    found = taxasieve.explore(
        inputs,
        output,
        groups=groups,
        sample=sample,
        specimen=specimen,
        time=time,
        threads=threads,
        overwrite=overwrite,
    )
    out.print("{images:,} images in {groups:,} groups, {unreadable:,} unreadable".format(**found))
    out.print(f"Groups: {output / 'groups.csv'}")
    out.print(f"To name them: taxasieve review {output}")
