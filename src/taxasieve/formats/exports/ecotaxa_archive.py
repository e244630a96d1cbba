"""Particles as an archive that EcoTaxa imports: their images, and a table of them."""

import zipfile
from pathlib import Path

import polars as pl

from taxasieve.core import progress
from taxasieve.core.files import atomic, guard_formulas
from taxasieve.formats.archives import open_zip
from taxasieve.formats.exports.ecotaxa import heading

_TABLE = "ecotaxa_particles.tsv"


def write_archive(path: Path, particles: pl.DataFrame) -> None:
    """`particles` are rows of `located` with their sample's columns.

    They also have a `label`, and whether it is `validated`. Both may be null.
    """
    time, label = pl.col("time").dt, pl.col("label")
    status = pl.when("validated").then(pl.lit("validated")).otherwise(pl.lit("predicted"))
    table = particles.select(
        object_id="id",
        img_file_name=pl.format("{}.png", pl.int_range(pl.len())),
        img_rank="view",
        object_date=time.to_string("%Y%m%d"),
        object_time=time.to_string("%H%M%S"),
        object_lat="latitude",
        object_lon="longitude",
        object_depth_min="depth_min_m",
        object_depth_max="depth_max_m",
        object_annotation_category=label,
        object_annotation_status=pl.when(label.is_not_null()).then(status),
        object_frame="name",
        object_bx="x",
        object_by="y",
        object_width="width",
        object_height="height",
        object_area="area_px",
        object_major="major_px",
        object_minor="minor_px",
        sample_id="sample",
        sample_volume_ml=pl.col("volume_ml").cast(pl.String),
        acq_id="sample",
        acq_instrument=pl.col("instrument").replace(
            {"planktoscope": "PlanktoScope", "flowcam": "FlowCam"}
        ),
        process_id="sample",
        process_particle_pixel_size_mm=(pl.col("pixel_um") / 1000).cast(pl.String),
    )
    table = guard_formulas(table.select(each for each in table if each.count()))
    header = heading({name: kind.is_numeric() for name, kind in table.schema.items()})
    text = table.write_csv(separator="\t", include_header=False, float_precision=6)
    with (
        atomic(path) as temporary,
        zipfile.ZipFile(temporary, "w") as archive,
        progress.task("Writing images", table.height) as advance,
    ):
        archive.writestr(_TABLE, header + text.encode(), zipfile.ZIP_DEFLATED, 1)
        for number, (part, member) in enumerate(particles["path", "member"].iter_rows()):
            archive.writestr(f"{number}.png", open_zip(part).read(member))
            advance(1)
