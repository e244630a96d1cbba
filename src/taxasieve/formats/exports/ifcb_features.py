"""Files of IFCB features: a row for each ROI, in pixels."""

import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.manifests import MANIFEST
from taxasieve.formats.instruments.ifcb.names import BIN_NAME
from taxasieve.formats.reader import read_file
from taxasieve.formats.tables import values
from taxasieve.formats.text import decoded

# The folder of results that holds those that we write.
FOLDER = "ifcb-features"
# The column of a results part that holds an image's `COLUMNS`.
STORED = "ifcb_features"
# As WHOI's MATLAB and Python programs name them, and as SYKE does.
FILE_NAME = r"(_fea(?:tures)?_v(\d)|\.feat)\.csv$"
_SIZES = {
    "roi": ("roi_number", "roi"),
    "biovolume_px": ("biovolume", "biovolume_px"),
    "area_px": ("area",),
    "major_px": ("majoraxislength", "major_axis_length"),
    "minor_px": ("minoraxislength", "minor_axis_length"),
}
_OF_A_BLOB = """Area Biovolume BoundingBox_xwidth BoundingBox_ywidth ConvexArea ConvexPerimeter
    Eccentricity EquivDiameter Extent MajorAxisLength MinorAxisLength Orientation Perimeter
    RepresentativeWidth Solidity SurfaceArea maxFeretDiameter minFeretDiameter"""
_SUMMED = """Area Biovolume ConvexArea ConvexPerimeter MajorAxisLength MinorAxisLength Perimeter
    SurfaceArea"""
# Those of version 4, after `roi_number`.
COLUMNS = (
    *_OF_A_BLOB.split(),
    "numBlobs",
    *(f"summed{name}" for name in _SUMMED.split()),
    "Area_over_PerimeterSquared",
    "Area_over_Perimeter",
    "summedConvexPerimeter_over_Perimeter",
)


def table_of(rows: np.ndarray) -> pl.DataFrame:
    """Rows of `COLUMNS` as they are written: counts as whole numbers, and NaN as empty."""
    table = pl.DataFrame(rows.reshape(-1, len(COLUMNS)), list(COLUMNS), orient="row")
    counts = pl.col("^(summedArea|Area|BoundingBox.*|numBlobs)$")
    return table.fill_nan(None).select(pl.all().round_sig_figs(10)).with_columns(counts.cast(int))


def by_bin(paths: Iterable[Path]) -> dict[str, str]:
    """Each bin's file of the latest version. Our own, in a results folder, are no input."""
    found = []
    for path in paths:
        ending = re.search(FILE_NAME, path.name)
        ours = path.parent.name == FOLDER and (path.parent.parent / MANIFEST).exists()
        if ending and not ours and BIN_NAME.fullmatch(name := path.name[: ending.start()]):
            found.append((ending[2] or "0", name, str(path)))
    return {name: path for _, name, path in sorted(found)}


def with_features(rows: pl.DataFrame, path: str, notes: list[str]) -> pl.DataFrame:
    """Give a bin's rows, by `roi`, the sizes in a file. What is amiss with it goes to `notes`."""
    name = os.path.basename(path)
    try:
        text = re.sub(r"(?m)^#.*\n", "", decoded(read_file(path)))
        table = pl.read_csv(io.StringIO(text), infer_schema=False)
        titles = {title.strip().lower(): place for place, title in enumerate(table.columns)}
        places = {to: titles[each] for to, own in _SIZES.items() for each in own if each in titles}
        if not places.keys() >= {"roi", "biovolume_px"}:
            raise TaxasieveError("it lacks roi_number or Biovolume")
    except (TaxasieveError, OSError, pl.exceptions.PolarsError) as error:
        notes.append(f"{name} is not used: {str(error).splitlines()[0]}")
        return rows
    # A line that was cut short may end in the middle of a number.
    whole = table if text.endswith("\n") or table[:, -1].tail(1).count() else table.head(-1)
    sizes = whole.select(
        values.number(pl.nth(n), fills=False).alias(to) for to, n in places.items()
    )
    sizes = sizes.with_columns(pl.col("roi").cast(pl.UInt32, strict=False))
    sizes = sizes.filter(pl.col("roi").is_unique(), pl.col("biovolume_px") >= 0)
    source = pl.lit(BIN_NAME.sub("<bin>", name))
    rows = rows.join(sizes.with_columns(size_source=source), "roi", "left", maintain_order="left")
    if lacking := rows["size_source"].null_count():
        notes.append(f"{name} has no usable row for {lacking:,} images")
    return rows
