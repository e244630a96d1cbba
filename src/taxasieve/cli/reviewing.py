"""`taxasieve review`, `explore`, `similar` and `export`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out, written
from taxasieve.cli.options import (
    ColumnOrRegex,
    Number,
    Output,
    Overwrite,
    ResultsPath,
    Threads,
    given,
)


def review(
    results: ResultsPath,
    port: Annotated[int | None, Option(min=0, max=65535)] = None,
    browser: bool = True,
    reviewer: str | None = None,
    samples: Path | None = None,
) -> None:
    """Check and correct predictions in a local page, and audit counts.

    The address that is printed holds the page's key. Whoever has it can change labels.
    """
    taxasieve.review(**given(locals()))


def explore(
    inputs: list[Path],
    output: Output,
    groups: Number = None,
    sample: ColumnOrRegex = None,
    specimen: ColumnOrRegex = None,
    time: ColumnOrRegex = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Sort unlabelled images into groups of look-alikes. It needs no model."""
    found = taxasieve.explore(**given(locals()))
    out.print("{images:,} images in {groups:,} groups, {unreadable:,} unreadable".format(**found))
    out.print(f"Groups: {written(output, 'groups.csv')}")
    out.print(f"To name them: taxasieve review {output}")


def similar(
    results: ResultsPath,
    examples: Annotated[list[str], Argument(metavar="EXAMPLE...")],
    output: Output,
    unlike: Annotated[list[str] | None, Option(metavar="EXAMPLE")] = None,
    top: Number = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """List the images that are most like some examples."""
    table = taxasieve.similar(**given(locals()))
    out.print(f"Wrote {table.height:,} images to {written(output)}, the most similar first")


def export(
    results: ResultsPath,
    output: Output,
    format: Literal[
        "table", "folders", "sheet", "ecotaxa", "audits", "groups", "yolo", "coco"
    ] = "table",
    labels: Literal["decided", "predicted", "best"] = "decided",
    taxa: Annotated[list[str] | None, Option("--taxon")] = None,
    samples: Annotated[list[str] | None, Option("--sample")] = None,
    min_confidence: float | None = None,
    max_confidence: float | None = None,
    since: Annotated[str | None, Option(metavar="TIME")] = None,
    until: Annotated[str | None, Option(metavar="TIME")] = None,
    limit: int | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Write out the decisions made in `review`, or a choice of images."""
    table = taxasieve.export(**given(locals()))
    what = "images" if format in ("folders", "sheet") else "decisions"
    what = "particles" if format in ("yolo", "coco") or output.suffix == ".zip" else what
    place = output if format in ("folders", "yolo", "coco") else written(output)
    out.print(f"Wrote {table['id'].n_unique():,} {what} to {place}")
