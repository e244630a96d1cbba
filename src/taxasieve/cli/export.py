"""taxasieve export"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Overwrite


def command(
    results: Annotated[
        Path,
        Argument(metavar="OUT", help="Results or a training run; for images, any labelled input."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The file, or folder, to write.")],
    format: Annotated[
        Literal["table", "folders", "sheet", "ecotaxa", "audits", "groups"],
        Option(
            help="Decisions as CSV, images in class folders or on a contact sheet, a table for "
            "EcoTaxa, the audits' checks, or the labels given to groups."
        ),
    ] = "table",
    labels: Annotated[
        Literal["decided", "predicted", "best"],
        Option(help="Images by a person's labels, the model's, or a person's where there is one."),
    ] = "decided",
    taxon: Annotated[list[str] | None, Option(help="Only this label. Repeatable.")] = None,
    sample: Annotated[list[str] | None, Option(help="Only this sample. Repeatable.")] = None,
    min_confidence: Annotated[float | None, Option(help="The model's, from 0 to 1.")] = None,
    max_confidence: Annotated[float | None, Option(help="The model's, from 0 to 1.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Such as 2024-05-01. UTC.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="A day is included whole.")] = None,
    limit: Annotated[int | None, Option(help="At most this many individuals a taxon.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write out the decisions made in `review`, or a choice of images."""
    from taxasieve.core.outputs import written_as

    table = taxasieve.export(
        results,
        output,
        format=format,
        labels=labels,
        taxa=taxon or (),
        samples=sample or (),
        min_confidence=min_confidence,
        max_confidence=max_confidence,
        since=since,
        until=until,
        limit=limit,
        overwrite=overwrite,
    )
    what = "images" if format in ("folders", "sheet") else "decisions"
    place = output if format == "folders" else written_as(output)
    out.print(f"Wrote {table['id'].n_unique():,} {what} to {place}")
