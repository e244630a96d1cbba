"""The table of particles that VisualSpreadsheet exports. Its user chooses the columns."""

import math
import re
from contextlib import suppress
from pathlib import Path

import polars as pl

from taxasieve.formats.tables import values
from taxasieve.formats.tables.dates import clear_time
from taxasieve.formats.tables.reading import read_table
from taxasieve.store.sizes import sphere

_TELLING = (
    rb"(?i)(area|diameter|volume)[ .]*\(?(abd|esd)\b|calibration[ .]factor|capture[ .](id|x)\b"
)
# Later versions add the unit to a column's name.
_UNITS = ("", "_um", "_um2", "_um^2")
_SIZES = ("calibration_factor", "area_abd", "diameter_abd", "length", "width")
_OTHERS = ("capture_id", "image_width", "image_height", "date", "time", "timestamp")


def is_table(path: Path) -> bool:
    """Whether a CSV file's first line names at least two columns that only a FlowCam has."""
    with suppress(OSError), path.open("rb") as file:
        header = file.read(2**13).replace(b"\0", b"").splitlines()[:1]
        return len(re.findall(_TELLING, b"".join(header))) >= 2
    return False


def read_exported(path: Path) -> pl.DataFrame:
    """Each particle's `number`, `time` and sizes, and its `image_width` and `image_height`."""
    table = read_table(path, optional=[*_OTHERS, *(n + unit for n in _SIZES for unit in _UNITS)])

    def cells(name: str) -> pl.Expr:
        found = (pl.col(name + unit) for unit in _UNITS if name + unit in table)
        return next(found, pl.lit(None, pl.String))

    # The export never groups digits, so a comma is a decimal mark.
    pixel, stated, diameter, length, width = (
        values.positive(cells(name).str.replace(",", "."), fills=False) for name in _SIZES
    )
    area = pl.coalesce(stated, math.pi / 4 * diameter**2) / pixel**2
    text = pl.coalesce(cells("date") + " " + cells("time"), cells("timestamp"))
    texts = table.with_columns(text=text)["text"]
    times = {each: clear_time(each) for each in texts.drop_nulls().unique()}
    return table.with_columns(
        number=cells("capture_id"),
        image_width=values.positive(cells("image_width").str.replace(",", "."), fills=False),
        image_height=values.positive(cells("image_height").str.replace(",", "."), fills=False),
        time=texts.replace_strict(times, default=None, return_dtype=pl.Datetime("us", "UTC")),
        pixel_um=pixel,
        area_px=area,
        major_px=length / pixel,
        minor_px=width / pixel,
        biovolume_px=sphere(area),
        size_source=pl.when(area.is_not_null()).then(pl.lit("FlowCam table, as a sphere (ABD)")),
    )
