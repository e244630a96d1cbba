"""The manifest, the tables and the page of a particles folder, from its parts and corrections."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.core import files
from taxasieve.core.outputs import Output
from taxasieve.extraction.page import page
from taxasieve.extraction.samples import describe_samples
from taxasieve.store.particles.edits import edit_name, particles_of, revisions
from taxasieve.store.particles.folder import Part, ParticlesManifest, frames_of, part_path
from taxasieve.store.sizes import SIZES

_PARTS_A_TABLE = 50
_FRAME_COLUMNS = ("frame", "sample", "time", "kind", "width", "height", "searched")


def publish(output: Output, manifest: ParticlesManifest) -> dict[str, Any]:
    """Save the manifest with all that follows from its parts. Call it while writing to `output`."""
    folder, staging, parts = output.folder, output.staging, manifest.parts
    tables, edited = [], revisions(folder)
    for part in parts:
        own = frames_of(folder, part)
        known = own.filter(pl.col("searched") > 0)["name", "checksum"].rows()
        part.edits = {name: edit_name(x, edited[x]) for name, x in known if x in edited}
        home = pl.lit(part.stated and part.stated.folder, pl.String)
        tables.append(own.with_columns(sample=pl.lit(part.sample), folder=home))
    counted, clumps = Counter[str](), Counter[str]()
    files.write_csv(staging / "particles.csv", _particles(folder, parts, counted, clumps))
    frames = pl.concat(tables, rechunk=True).with_columns(
        pl.col("name").replace_strict(tally, default=0, return_dtype=pl.Int64).alias(name)
        for name, tally in (("particles", counted), ("clumps", clumps))
    )
    stated = {part.stated.folder: part.stated for part in parts if part.stated}
    manifest.samples = describe_samples(frames, stated)
    samples = manifest.sample_table()
    files.write_csv(
        staging / "frames.csv", frames.select(*_FRAME_COLUMNS, "particles", "clumps", "error")
    )
    files.write_csv(staging / "samples.csv", samples.drop("fraction_unknown", "pending_ml"))
    paths = [part_path(folder, part.name) for part in parts]
    files.write_text(staging / "particles.html", page(paths, frames, samples))
    manifest.save(folder)
    output.publish()
    kinds = frames.filter(pl.col("searched") > 0).group_by("kind", maintain_order=True)
    return {
        "frames": frames["searched"].sum(),
        "kinds": dict(kinds.agg(pl.sum("searched")).rows()),
        "particles": counted.total(),
        "clumps": clumps.total(),
        "samples": samples.height,
        "unreadable": dict(frames["name", "error"].drop_nulls().rows()),
    }


def _particles(
    folder: Path, parts: list[Part], counted: Counter[str], clumps: Counter[str]
) -> Iterator[pl.DataFrame]:
    """One row an organism, a few parts at a time. It tallies them by frame, and in each part."""
    for start in range(0, len(parts), _PARTS_A_TABLE):
        tables = []
        for part in parts[start : start + _PARTS_A_TABLE]:
            rows = particles_of(folder, part).drop("mask")
            part.particles = int((rows["counted"] & (rows["view"] == 0)).sum())
            sampled = pl.lit(part.stated and part.stated.facts.get("time"), pl.Int64)
            time = pl.col("time").fill_null(sampled.cast(rows.schema["time"]))
            tables.append(rows.with_columns(time, sample=pl.lit(part.sample)))
        rows = pl.concat(tables).with_columns(views=pl.len().over("id")).filter(view=0)
        counted.update(rows.filter("counted")["name"])
        clumps.update(rows.filter("counted", "clump")["name"])
        yield rows.select(
            *("id", "frame", "x", "y", "width", "height", "sample", "time", "specimen"),
            *("frame_number", "views", "clump", "at_edge", "counted", "drawn"),
            **{
                name: size.cast(pl.Float32) for name, size in SIZES.items() if name != "size_source"
            },
        )
