"""`taxasieve predict`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Output, Overwrite, Ray, Sample, Specimen, Threads, Time

Formats = Annotated[
    list[str] | None,
    Option(
        "--format",
        metavar="NAME",
        help="Also write parquet, ifcb-h5, ifcb-h5-flat, ifcb-features or ecotaxa. Repeatable.",
    ),
]


def command(
    model: Annotated[Path, Argument(help="A training run, or its model folder.")],
    inputs: Annotated[
        list[Path], Argument(help="Folders, images, tables, or an instrument's own files.")
    ],
    output: Output,
    formats: Formats = None,
    sample: Sample = None,
    specimen: Specimen = None,
    time: Time = None,
    embed: Annotated[bool, Option("--embed", help="Also store each image's embedding.")] = False,
    measure: Annotated[
        bool, Option("--measure", help="Also measure each organism's size and biovolume.")
    ] = False,
    pixel_size: Annotated[
        float | None, Option(metavar="MICROMETRES", help="The side of a pixel, for sizes.")
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do the I-th of N shares, counted from 1.")
    ] = None,
    ray: Ray = None,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Where the network runs.")] = "cpu",
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Classify new images. Run it again to resume, or to add what is new."""
    summary = taxasieve.predict(
        model,
        inputs,
        output,
        formats=formats or (),
        sample=sample,
        specimen=specimen,
        time=time,
        embed=embed,
        measure=measure,
        pixel_size=pixel_size,
        shard=shard,
        ray=ray,
        device=device,
        threads=threads,
        overwrite=overwrite,
    )
    show(summary, output)


def show(summary: Mapping[str, Any], output: Path) -> None:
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
        f"{retrain:,} to retrain for. Each is in {output / 'samples.csv'}"
    )
    out.print(f"Predictions: {output / 'predictions.csv'}")
