"""The table of particles that VisualSpreadsheet exports, and the image file of each row.

Its user chooses the columns, and none of them names the files.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl
from PIL import Image

from taxasieve.formats.tables import values
from taxasieve.formats.tables.dates import clear_time, parse_column
from taxasieve.formats.tables.reading import read_table
from taxasieve.store.sizes import sphere

_TELLING = (
    rb"(?i)(area|diameter|volume)[ .]*\(?(abd|esd)\b|calibration[ .]factor|capture[ .](id|x)\b"
)
# Later versions add the unit to a column's name.
_UNITS = ("", "_um", "_um2", "_um^2")
_SIZES = ("calibration_factor", "area_abd", "diameter_abd", "length", "width")
_OTHERS = ("capture_id", "image_width", "image_height", "date", "time", "timestamp")
NUMBER = r"(\d{1,9})\.\w+$"
_MEASURED = 24
_Size = tuple[float | None, float | None]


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

    def size(name: str) -> pl.Expr:
        # The export never groups digits, so a comma is a decimal mark.
        return values.positive(cells(name).str.replace(",", "."), fills=False)

    pixel, stated, diameter, length, width = map(size, _SIZES)
    area = pl.coalesce(stated, math.pi / 4 * diameter**2) / pixel**2
    text = pl.coalesce(cells("date") + " " + cells("time"), cells("timestamp"))
    return table.with_columns(
        number=cells("capture_id"),
        image_width=size("image_width"),
        image_height=size("image_height"),
        time=parse_column(table.with_columns(text=text)["text"], clear_time),
        pixel_um=pixel,
        area_px=area,
        major_px=length / pixel,
        minor_px=width / pixel,
        biovolume_px=sphere(area),
        size_source=pl.when(area.is_not_null()).then(pl.lit("FlowCam table, as a sphere (ABD)")),
    )


def numbers_of(images: Sequence[str]) -> list[int]:
    return pl.Series(images, dtype=pl.String).str.extract(NUMBER).cast(pl.Int64).to_list()


def are_particles(folder: Path, images: Sequence[str], rows: pl.DataFrame) -> bool:
    """Whether files that are named like collages show one particle each. Collages count from 1."""
    sizes, stated = list(_sizes(folder, images).values()), set(_stated(rows))
    if _mostly([size in stated for size in sizes]):
        return True
    fits = numbers_of(images)[0] == 0 or len(images) == rows.height > 1
    # Whole frames all have one size.
    return fits and len(set(sizes)) > 1


def files_of_rows(folder: Path, images: Sequence[str], rows: pl.DataFrame) -> list[str] | None:
    """The name of each row's file, even if that is missing. None if there is any doubt."""
    numbers = numbers_of(images)
    present = dict(zip(numbers, images, strict=True))
    if len(present) < len(images):
        return None
    # Files are numbered in the order of the rows, from 0 or from 1, or by their Capture ID.
    ways = {tuple(range(first, first + rows.height)) for first in (0, 1)}
    if len(images) == rows.height:
        ways = {tuple(numbers)}
    captures = rows["number"].cast(pl.Int64, strict=False)
    if captures.drop_nulls().n_unique() == rows.height:
        ways.add(tuple(captures))
    ways = {way for way in ways if present.keys() <= set(way)}
    sizes, stated = _sizes(folder, images), _stated(rows)
    known = set(stated)
    # Images that were saved with a margin, or rescaled, have none of the table's sizes.
    if _mostly([size in known for size in sizes.values()]):
        measured = {numbers[place]: size for place, size in sizes.items() if size in known}
        ways = {
            way
            for way in ways
            if all(measured.get(n, size) == size for n, size in zip(way, stated, strict=True))
        }
    if len(ways) != 1:
        return None
    digits = pl.Series(images[:1]).str.extract(NUMBER)[0]
    before, _, after = images[0].rpartition(digits)
    return [present.get(n, f"{before}{n:0{len(digits)}}{after}") for n in ways.pop()]


def _stated(rows: pl.DataFrame) -> list[_Size]:
    return rows["image_width", "image_height"].rows() if rows.height else []


def _sizes(folder: Path, images: Sequence[str]) -> dict[int, _Size]:
    """The width and height of some of the images, by their place in the list."""
    sizes: dict[int, _Size] = {}
    for place in range(0, len(images), len(images) // _MEASURED + 1):
        with (
            suppress(OSError, ValueError, Image.DecompressionBombError),
            Image.open(folder / images[place]) as image,
        ):
            sizes[place] = image.size
    return sizes


def _mostly(verdicts: Sequence[bool]) -> bool:
    return 2 * sum(verdicts) > len(verdicts)
