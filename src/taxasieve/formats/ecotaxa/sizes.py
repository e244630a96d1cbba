"""The sizes and the scale that an EcoTaxa table states. Instruments differ in their units."""

import polars as pl

from taxasieve.data.sizes import sphere, spheroid
from taxasieve.formats import values

_IN_MM = "process_particle_pixel_size_mm"
# Whatever their names, a scanner's and a UVP's hold millimetres below 1, and micrometres above.
_EITHER = ("process_particle_pixel_size_\u00b5m", "process_pixel", "acq_pixel")
COLUMNS = ("object_area", "object_major", "object_minor", "process_scale", _IN_MM, *_EITHER)
_COARSE = "uvp|zooscan|zoocam|isiis|loki"
# No light microscope has finer pixels, so such a value from an unnamed instrument may be in mm.
_FINEST_UM = 0.2


def facts(table: pl.DataFrame, present: set[str]) -> tuple[pl.DataFrame, list[str]]:
    """The columns of `SIZE_SCHEMA` from a table of text, and what was not understood."""
    area, major, minor = (values.positive(pl.col(name), fills=False) for name in COLUMNS[:3])
    coarse = pl.col("instrument").str.contains(_COARSE).fill_null(False)
    coarse |= pl.lit(bool(present & {"acq_volimage", "acq_aa", _EITHER[0]}))
    fine = pl.col("instrument").str.contains("flowcam|planktoscope|ifcb").fill_null(False)
    given = pl.coalesce(values.positive(pl.col(name)) for name in _EITHER)
    pixel = pl.coalesce(
        values.positive(pl.col(_IN_MM)) * 1000,
        pl.when(coarse & (given < 1))
        .then(given * 1000)
        .when(fine | (given >= _FINEST_UM))
        .then(given),
    )
    # The table's sizes are in the camera's pixels, but a UVP's vignettes can be enlarged.
    # A table that comes from the instrument, without annotations, has the raw images.
    raw = pl.lit("process_footerheight_px" in present and "object_annotation_status" not in present)
    enlarged = pl.when(area.is_null() & ~raw).then(values.positive(pl.col("process_scale")))
    found = table.select(
        pixel_um=pixel / enlarged.fill_null(1),
        area_px=area,
        major_px=major,
        minor_px=minor,
        biovolume_px=pl.coalesce(spheroid(major, minor), sphere(area)),
        size_source=pl.when((major * minor).is_not_null())
        .then(pl.lit("EcoTaxa table, as a spheroid"))
        .when(area.is_not_null())
        .then(pl.lit("EcoTaxa table, as a sphere")),
    )
    scales = table.select(pl.coalesce(values.stated(pl.col(n)) for n in (_IN_MM, *_EITHER)))[:, 0]
    odd = scales.filter(found["pixel_um"].is_null()).drop_nulls()
    return found, [f"the pixel size '{odd[0][:40]}' or its unit is unclear"] if len(odd) else []
