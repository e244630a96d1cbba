"""The `.lst` file of a run: one line for each particle."""

import re
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.reader import read_file
from taxasieve.formats.tables import values
from taxasieve.formats.text import decoded
from taxasieve.store.sizes import sphere

MAX_LIST_BYTES = 2**30
_BOX = ("collage_file", "image_x", "image_y", "image_w", "image_h")
_FIELDS = ("id", *_BOX, "cal_const", "abd_area", "length", "width", "timestamp")
# Older lists do not name their fields. By their number: the place of the collage's name, from 0.
_OLD_BOXES = {44: 34, 47: 35}


def is_list(path: Path) -> bool:
    """Whether a `.lst` file is a FlowCam's: it starts with a version, or has collages."""
    with path.open("rb") as file:
        versioned = re.match(rb"\d{3}\s", file.read(4))
    return bool(versioned) or path.with_name(f"{path.stem}_000001.tif").exists()


def read_particles(path: Path) -> pl.DataFrame:
    """`number`, `collage`, `member` (x,y,width,height), `time`, `error` and the sizes.

    A malformed line keeps its row.
    """
    lines = pl.Series("line", decoded(read_file(path, MAX_LIST_BYTES)).split("\n"))
    lines = lines.str.strip_chars().replace("", None).drop_nulls()
    cells, places, width = _split(lines)
    table = values.fields(cells, {name: places.get(name, width + 9) for name in _FIELDS}, width)
    box = [pl.col(name).cast(pl.UInt16, strict=False) for name in _BOX[1:]]
    number, collage = pl.col("id").cast(pl.UInt32, strict=False), pl.col("collage_file")
    member = pl.concat_str(box, separator=",")
    sound = pl.col("whole") & (box[2] > 0) & (box[3] > 0) & (collage != "") & member.is_not_null()
    sound = (sound & number.is_not_null() & number.is_first_distinct()).fill_null(False)
    pixel = values.positive(pl.col("cal_const"))
    area = values.number(pl.col("abd_area"), fills=False).clip(0) / pixel**2
    facts = {
        # Lists can hold the path that the file had on the instrument.
        "collage": collage.str.extract(r"([^/\\\x00]*)$"),
        "member": member,
        "time": pl.col("timestamp")
        .str.head(19)
        .str.replace(" ", "T")
        .str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", time_zone="UTC", strict=False),
        "pixel_um": pixel,
        "area_px": area,
        "major_px": values.number(pl.col("length"), fills=False) / pixel,
        "minor_px": values.number(pl.col("width"), fills=False) / pixel,
        "biovolume_px": sphere(area),
        "size_source": pl.when(area.is_not_null()).then(pl.lit("FlowCam list, as a sphere (ABD)")),
    }
    line = pl.format("line{}", pl.int_range(pl.len()) + len(lines) - len(cells) + 1)
    return table.select(
        number=pl.when(sound).then(number.cast(pl.String)).otherwise(line),
        error=pl.when(~sound).then(pl.lit("its line in the .lst file is malformed")),
        **{name: pl.when(sound).then(value) for name, value in facts.items()},
    )


def _split(lines: pl.Series) -> tuple[pl.Series, dict[str, int], int]:
    """The particles' cells, the place of each field, and how many a line should have."""
    key, _, count = (lines[1] if len(lines) > 1 else "").partition("|")
    if key == "num-fields" and count.isdecimal() and len(count) < 5:
        width = int(count)
        fields = [line.split("|") for line in lines[2 : 2 + width]]
        places = {field[0].lower(): place for place, field in enumerate(fields)}
        if any(len(field) != 2 for field in fields) or not places.keys() >= {"id", *_BOX}:
            raise TaxasieveError("its list of fields is damaged")
        return lines[2 + width :].str.split("|"), places, width
    cells = lines[2:].str.split(":")
    width = max(cells.list.len().mode(), default=0)
    if width not in _OLD_BOXES:
        raise TaxasieveError("it is damaged, or of a layout that is not known")
    places = {name: _OLD_BOXES[width] + offset for offset, name in enumerate(_BOX)}
    return cells, places | {"id": 0, "cal_const": 1}, width
