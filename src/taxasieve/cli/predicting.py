"""`taxasieve predict` and `watch`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import taxasieve
from taxasieve.cli.console import out, written
from taxasieve.cli.options import (
    Address,
    ColumnOrRegex,
    Measure,
    Name,
    Output,
    Overwrite,
    PixelSize,
    Threads,
    given,
)


def predict(
    model: Path,
    inputs: list[Path],
    output: Output,
    formats: Annotated[list[str] | None, Option("--format", metavar="NAME")] = None,
    sample: ColumnOrRegex = None,
    specimen: ColumnOrRegex = None,
    time: ColumnOrRegex = None,
    embed: Annotated[bool, Option("--embed")] = False,
    measure: Measure = False,
    pixel_size: PixelSize = None,
    shard: Annotated[str | None, Option(metavar="I/N")] = None,
    ray: Address = None,
    device: Annotated[str, Option(metavar="cpu|cuda")] = "cpu",
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Classify new images. Run it again to resume, or to add what is new."""
    summary = taxasieve.predict(**given(locals()))
    show_summary(summary, output)


def show_summary(summary: Mapping[str, Any], output: Path) -> None:
    if not summary["finished"]:
        out.print(f"Classified {summary['classified']:,} images. Other shards are still to come.")
        return
    earlier = summary["images"] - summary["classified"]
    out.print(
        f"{summary['images']:,} images in {summary['samples']:,} sample(s)"
        + (f", {earlier:,} of them done earlier" if earlier > 0 else "")
        + f": {summary['needs_review']:,} marked for review, {summary['unreadable']:,} unreadable"
    )
    audit, retrain = (len(summary["drift"][advice]) for advice in ("audit", "retrain"))
    out.print(
        f"Drift: {summary['samples'] - audit - retrain:,} sample(s) fine, {audit:,} to audit, "
        f"{retrain:,} to retrain for. Each is in {written(output, 'samples.csv')}"
    )
    out.print(f"Predictions: {written(output, 'predictions.csv')}")


def watch(
    model: Path,
    inputs: list[Path],
    output: Output,
    counts: Path | None = None,
    taxa: Path | None = None,
    samples: Path | None = None,
    method: Name = None,
    notify: Annotated[
        list[str] | None, Option(metavar="ADDRESS", envvar="TAXASIEVE_NOTIFY")
    ] = None,
    command: str | None = None,
    alert_when: Literal["possible", "likely", "certain"] = "likely",
    silence: Annotated[float | None, Option(metavar="HOURS")] = None,
    link: Address = "http://127.0.0.1:8765/",
    once: Annotated[bool, Option("--once")] = False,
    every: Annotated[float, Option(metavar="SECONDS")] = 60,
    settle: Annotated[float, Option(metavar="SECONDS")] = 10,
    after: Annotated[Path | None, Option(metavar="OUT")] = None,
    frames: Literal["tray", "scan", "flow", "video"] | None = None,
    min_size: Annotated[str | None, Option(metavar="SIZE")] = None,
    sample: ColumnOrRegex = None,
    time: ColumnOrRegex = None,
    measure: Measure = False,
    pixel_size: PixelSize = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Classify and count what arrives, and send alerts."""
    taxasieve.watch(**given(locals()))
