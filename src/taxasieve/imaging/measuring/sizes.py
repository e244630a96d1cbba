"""Measures the items of any instrument, as the columns of a results part."""

from collections.abc import Sequence

import polars as pl

from taxasieve.formats.exports.ifcb_features import STORED
from taxasieve.formats.instruments.ifcb.names import bin_of
from taxasieve.imaging.measuring.blobs import Blob
from taxasieve.imaging.measuring.features import feature_row
from taxasieve.imaging.measuring.lengths import body_length
from taxasieve.imaging.measuring.other_images import as_grey, organism_of
from taxasieve.imaging.measuring.segmentation import find_blobs
from taxasieve.store.images import Pixels
from taxasieve.store.results import Measuring

IFCB_V4, OUTLINE = "measured, IFCB v4", "measured"
# An IFCB's whole frame has fewer pixels than this.
_LARGEST_ROI = 4_000_000
_SIZES = dict.fromkeys(
    ("area_px", "major_px", "minor_px", "biovolume_px", "length_px"), pl.Float64()
)


class Ruler:
    """Measures the images of some items one at a time, so that none need be kept."""

    def __init__(self, items: pl.DataFrame, how: Measuring) -> None:
        self._items, self._features = items, how.features
        from_ifcb = (pl.col("reader") == "ifcb") | bin_of(pl.col("id")).is_not_null()
        self._waiting = items.select(from_ifcb, pl.col("size_source").is_null()).iter_rows()
        self._sizes: list[tuple[object, ...]] = []
        self._rows: list[list[float] | None] = []

    def measure(self, image: Pixels | None) -> None:
        """Measure the next item's image, which is None if it cannot be read."""
        ifcb, unsized = next(self._waiting)
        whole_row = ifcb and self._features
        if image is None or not (unsized or whole_row):
            self._sizes.append((None,) * (len(_SIZES) + 1))
            self._rows.append(None)
            return
        ifcb = ifcb and len(image) * image.shape[1] <= _LARGEST_ROI
        masks, scale = (find_blobs(as_grey(image)), 1.0) if ifcb else organism_of(image)
        blobs = [Blob(mask) for mask in masks[: None if whole_row else 1]]
        length = None if ifcb else scale * body_length(masks[0]) if masks else 0.0
        self._sizes.append((*_size(blobs, scale), length, IFCB_V4 if ifcb else OUTLINE))
        self._rows.append(feature_row(blobs) if whole_row and ifcb else None)

    def items(self) -> pl.DataFrame:
        """The items, with the sizes that they lacked."""
        found = pl.DataFrame(self._sizes, {**_SIZES, "size_source": pl.String}, orient="row")
        given = pl.col("size_source").is_not_null()
        columns = [
            pl.when(given).then(each.name).otherwise(each).alias(each.name) for each in found
        ]
        if self._features:
            rows = pl.Series(self._rows, dtype=pl.List(pl.Float64))
            columns.append(pl.lit(rows).alias(STORED))
        return self._items.with_columns(columns)


def _size(blobs: Sequence[Blob], scale: float) -> tuple[float, ...]:
    """Of the largest blob, whose pixels are `scale` times the image's. Zeros if there is none."""
    if not blobs:
        return (0.0,) * 4
    blob = blobs[0]
    return blob.area * scale**2, blob.major * scale, blob.minor * scale, blob.volume * scale**3
