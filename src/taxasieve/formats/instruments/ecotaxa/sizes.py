"""The sizes and the scale that an EcoTaxa table states. Instruments differ in their units."""

from collections.abc import Iterator

import polars as pl

from taxasieve.formats.tables import values
from taxasieve.store.sizes import sphere, spheroid

_IN_MM = "process_particle_pixel_size_mm"
# Whatever their names, a scanner's and a UVP's hold millimetres below 1, and micrometres above.
_EITHER = ("process_particle_pixel_size_\u00b5m", "process_pixel", "acq_pixel")
# A PlanktoScope's for the optics in use. Its `process_pixel` can be that of other optics.
_OPTICS = "process_pixel_size"
_PER_MICRON = "acq_resolution_pixel_per_micron"
_SCALES = (_IN_MM, _OPTICS, *_EITHER, _PER_MICRON)
_APPLIED = "process_pixel_applied"
COLUMNS = (
    *("object_area", "object_major", "object_minor", "object_width", "object_bw"),
    *("object_major_axis_length", "object_minor_axis_length", "object_biovolume"),
    *("process_scale", _APPLIED, *_SCALES),
)
_COARSE = "uvp|zooscan|zoocam|isiis|loki"
# No light microscope has finer pixels, so such a value from an unnamed instrument may be in mm.
_FINEST_UM = 0.2


def from_ifcb() -> pl.Expr:
    """Whether a row is an IFCB's. ifcb-tools names the scale in a way of its own."""
    return (
        pl.col("instrument")
        .str.contains("ifcb|flowcytobot")
        .fill_null(pl.col(_PER_MICRON).is_not_null())
    )


def in_micrometres() -> pl.Expr:
    """Whether a PlanktoScope says that it has multiplied a row's sizes by its pixel size."""
    return pl.col(_APPLIED).str.contains(r"(?i)^(true|t|yes|1([.,]0*)?)$").fill_null(False)


def facts(table: pl.DataFrame, present: set[str]) -> tuple[pl.DataFrame, list[str]]:
    """The columns of `SIZE_SCHEMA` from a table of text, and what was not understood."""

    def size(name: str) -> pl.Expr:
        return values.positive(pl.col(f"object_{name}"), fills=False)

    def of_ifcb(name: str) -> pl.Expr:
        return pl.when(from_ifcb()).then(size(name))

    unit = pl.col("unit")
    sizes = table.with_columns(unit=_unit(size("width") / size("bw"))).select(
        "process_scale",
        pixel=_pixel(present),
        area=size("area") / unit**2,
        major=pl.coalesce(size("major"), of_ifcb("major_axis_length")) / unit,
        minor=pl.coalesce(size("minor"), of_ifcb("minor_axis_length")) / unit,
        volume=of_ifcb("biovolume"),
        unscaled=unit.is_null(),
    )
    area, major, minor, volume = map(pl.col, ("area", "major", "minor", "volume"))
    # The table's sizes are in the camera's pixels, but a UVP's vignettes can be enlarged.
    # A table that comes from the instrument, without annotations, has the raw images.
    raw = pl.lit("process_footerheight_px" in present and "object_annotation_status" not in present)
    enlarged = pl.when(area.is_null() & ~raw).then(values.positive(pl.col("process_scale")))
    found = sizes.select(
        pixel_um=pl.col("pixel") / enlarged.fill_null(1),
        area_px=area,
        major_px=major,
        minor_px=minor,
        biovolume_px=pl.coalesce(volume, spheroid(major, minor), sphere(area)),
        size_source=pl.when(volume.is_not_null())
        .then(pl.lit("EcoTaxa table, IFCB biovolume"))
        .when((major * minor).is_not_null())
        .then(pl.lit("EcoTaxa table, as a spheroid"))
        .when(area.is_not_null())
        .then(pl.lit("EcoTaxa table, as a sphere")),
    )
    return found, list(_doubts(table, found["pixel_um"], sizes["unscaled"].any()))


def _pixel(present: set[str]) -> pl.Expr:
    """A pixel's side in micrometres."""
    coarse = pl.col("instrument").str.contains(_COARSE).fill_null(False)
    coarse |= pl.lit(bool(present & {"acq_volimage", "acq_aa", _EITHER[0]}))
    fine = pl.col("instrument").str.contains("flowcam|planktoscope|ifcb").fill_null(False)
    given = pl.coalesce(_optics(), *(values.positive(pl.col(name)) for name in _EITHER))
    return pl.coalesce(
        values.positive(pl.col(_IN_MM)) * 1000,
        1 / values.positive(pl.col(_PER_MICRON)),
        pl.when(coarse & (given < 1))
        .then(given * 1000)
        .when(fine | (given >= _FINEST_UM))
        .then(given),
    )


def _optics() -> pl.Expr:
    planktoscope = pl.col("instrument").str.contains("planktoscope").fill_null(True)
    return pl.when(planktoscope).then(values.positive(pl.col(_OPTICS)))


def _unit(widths: pl.Expr) -> pl.Expr:
    """What a length in pixels was multiplied by; null if that is unknown.

    `widths` is a PlanktoScope's width in the table's unit over that in pixels. Where it has both,
    they show the factor even if the column that says so was lost.
    """
    stated = values.positive(pl.col("process_pixel")), _optics()
    shown = (pl.when((widths / each - 1).abs() < 0.01).then(each) for each in stated)
    flagged = pl.when(in_micrometres()).then(pl.coalesce(stated)).otherwise(1.0)
    return pl.coalesce(*shown, pl.when((widths - 1).abs() < 0.01).then(1.0), flagged)


def _doubts(table: pl.DataFrame, pixels: pl.Series, unscaled: bool) -> Iterator[str]:
    scales = table.select(pl.coalesce(values.stated(pl.col(name)) for name in _SCALES))[:, 0]
    if len(odd := scales.filter(pixels.is_null()).drop_nulls()):
        yield f"the pixel size '{odd[0][:40]}' or its unit is unclear"
    if unscaled:
        yield f"the sizes are left out, as {_APPLIED} is set and no pixel size is given"
    differ = table.filter((_optics() / values.positive(pl.col("process_pixel")) - 1).abs() > 0.01)
    if differ.height:
        yield (
            f"{_OPTICS} ({differ[_OPTICS][0]}) is taken as the pixel size, and not process_pixel "
            f"({differ['process_pixel'][0]})"
        )
