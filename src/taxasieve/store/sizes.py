"""An item's size as users see it: in pixels and, where the scale is known, in micrometres."""

import math

import polars as pl

_PIXEL = pl.col("pixel_um")
_IN_PIXELS = {
    ("area_px", "area_um2"): (pl.col("area_px"), 2),
    ("diameter_px", "diameter_um"): ((4 / math.pi * pl.col("area_px")).sqrt(), 1),
    ("major_px", "major_um"): (pl.col("major_px"), 1),
    ("minor_px", "minor_um"): (pl.col("minor_px"), 1),
    ("biovolume_px", "biovolume_um3"): (pl.col("biovolume_px"), 3),
}
# From the columns of `SIZE_SCHEMA`. The diameter is that of a circle with the same area.
SIZES = {
    **{name: value for (name, _), (value, _) in _IN_PIXELS.items()},
    **{name: value * _PIXEL**power for (_, name), (value, power) in _IN_PIXELS.items()},
    "pixel_um": _PIXEL,
    "size_source": pl.col("size_source"),
    "length_px": pl.col("length_px"),
    "length_um": pl.col("length_px") * _PIXEL,
}


def spheroid(major: pl.Expr, minor: pl.Expr) -> pl.Expr:
    """The volume of an ellipse that is turned about its major axis."""
    return math.pi / 6 * major * minor**2


def sphere(area: pl.Expr) -> pl.Expr:
    """The volume of the sphere whose outline has this area."""
    return 4 / 3 / math.sqrt(math.pi) * area**1.5
