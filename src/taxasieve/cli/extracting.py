"""`taxasieve extract`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import taxasieve
from taxasieve.cli.console import out, written
from taxasieve.cli.options import Output, Overwrite, PixelSize, Threads, given

Regex = Annotated[str | None, Option(metavar="REGEX")]


def extract(
    inputs: list[Path],
    output: Output,
    kind: Literal["tray", "scan", "flow", "video"] | None = None,
    min_size: Annotated[str | None, Option(metavar="SIZE")] = None,
    pixel_size: PixelSize = None,
    sample: Regex = None,
    time: Regex = None,
    shard: Annotated[str | None, Option(metavar="I/N")] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Cut the organisms out of trays, scans, flow cells' frames and video."""
    summary = taxasieve.extract(**given(locals()))
    if not summary["finished"]:
        out.print(f"Searched {summary['searched']:,} file(s). Other shards are still to come.")
        return
    kinds = ", ".join(f"{count:,} as {name}" for name, count in summary["kinds"].items())
    out.print(
        f"{summary['particles']:,} particles in {summary['samples']:,} sample(s): "
        f"{summary['clumps']:,} may be clumps, {len(summary['unreadable']):,} file(s) unreadable"
    )
    out.print(f"Frames searched: {kinds}")
    if kind is None and "flow" in summary["kinds"]:
        out.print("A flow's folder is one sample. If these are separate trays, add --kind tray.")
    out.print(f"Check the outlines: {written(output, 'particles.html')}")
