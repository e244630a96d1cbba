"""A row of an IFCB features file of version 4, with the measures that only that file has."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from taxasieve.formats.exports.ifcb_features import COLUMNS
from taxasieve.imaging.measuring.blobs import Blob

_SUMMED = [name.removeprefix("summed") for name in COLUMNS[:-1] if name.startswith("summed")]
# Benkrid's perimeter: a boundary pixel's length follows from how many of its straight and
# diagonal neighbours are on the boundary too.
_AROUND = np.array([[10, 2, 10], [2, 1, 2], [10, 2, 10]], np.float32)
_LENGTHS = np.zeros(50)
_LENGTHS[[5, 7, 15, 17, 25, 27]], _LENGTHS[[21, 33]] = 1, math.sqrt(2)
_LENGTHS[[13, 23]] = (1 + math.sqrt(2)) / 2
_DEGREES = np.radians(np.arange(180))
_CALIPERS = np.array([np.cos(_DEGREES), np.sin(_DEGREES)])
_PIXEL_WIDTHS = np.abs(_CALIPERS).sum(0)
_AROUND_AXIS = np.cos((np.arange(24) + 0.5) * np.pi / 24)


def feature_row(blobs: Sequence[Blob]) -> list[float]:
    """The values of `COLUMNS`, from the largest blob first. A ratio without a value is NaN."""
    each = [_features(blob) for blob in blobs]
    row = dict.fromkeys(COLUMNS, 0.0) | (each[0] if each else {}) | {"numBlobs": len(each)}
    row |= {f"summed{name}": sum(own[name] for own in each) for name in _SUMMED}
    perimeter, perimeters = row["Perimeter"] or math.nan, row["summedPerimeter"] or math.nan
    row["Area_over_PerimeterSquared"] = row["Area"] / perimeter**2
    row["Area_over_Perimeter"] = row["Area"] / perimeter
    row["summedConvexPerimeter_over_Perimeter"] = row["summedConvexPerimeter"] / perimeters
    return [float(row[name]) for name in COLUMNS]


def _features(blob: Blob) -> dict[str, float]:
    codes: np.ndarray = cv2.filter2D(
        blob.mask - blob.inside, -1, _AROUND, borderType=cv2.BORDER_CONSTANT
    )
    perimeter = float(_LENGTHS.take(codes).sum())
    ferets = np.ptp(blob.hull[:, 0] @ _CALIPERS, axis=0) + _PIXEL_WIDTHS
    return {
        "Area": blob.area,
        "Biovolume": blob.volume,
        "BoundingBox_xwidth": blob.mask.shape[1],
        "BoundingBox_ywidth": blob.mask.shape[0],
        "ConvexArea": blob.convex_area,
        "ConvexPerimeter": cv2.arcLength(blob.hull, True) if len(blob.hull) > 2 else perimeter,
        "Eccentricity": blob.eccentricity,
        "EquivDiameter": blob.diameter,
        "Extent": blob.area / blob.mask.size,
        "MajorAxisLength": blob.major,
        "MinorAxisLength": blob.minor,
        "Orientation": blob.orientation,
        "Perimeter": perimeter,
        "RepresentativeWidth": blob.width,
        "Solidity": blob.area / blob.convex_area,
        "SurfaceArea": _revolved_surface(blob) if blob.revolves else _mapped_surface(blob),
        "maxFeretDiameter": ferets.max(),
        "minFeretDiameter": ferets.min(),
    }


def _revolved_surface(blob: Blob) -> float:
    """The slanted cones between the slices, and a disc at each end."""
    radii, upright = blob.radii, blob.upright
    if len(radii) < 2:
        return 2 * math.pi * float(radii @ radii)
    shifts = np.diff(upright.argmax(0)[upright.any(0)] + radii)
    steps = np.ones(len(shifts))
    shifts[0] = shifts[-1] = 0
    steps[0] += 0.5
    steps[-1] += 0.5
    slopes = np.diff(radii)[:, None] + shifts[:, None] * _AROUND_AXIS
    slants = np.sqrt(steps[:, None] ** 2 + slopes**2).mean(1)
    return math.pi * float(slants @ (radii[:-1] + radii[1:]) + radii[0] ** 2 + radii[-1] ** 2)


def _mapped_surface(blob: Blob) -> float:
    """Two triangles between each four pixels of the distance map, corrected for a round section."""
    heights, width = blob.heights, blob.width
    down, across = np.diff(heights, axis=0) ** 2, np.diff(heights, axis=1) ** 2
    triangles = np.sqrt(1 + down[:, :-1] + across[1:]) + np.sqrt(1 + down[:, 1:] + across[:-1])
    touched = cv2.dilate(blob.mask, np.ones((2, 2), np.uint8))[1:, 1:]
    roundness = math.pi * width / (2 * math.sqrt(2) * width + 1 + math.sqrt(2))
    return roundness * float((triangles * touched).sum(dtype=float))
