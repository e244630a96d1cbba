"""The `Image data.csv` sheets. There is one a specimen or, in older software, one for all."""

import csv
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.instruments.samples import position
from taxasieve.formats.reader import Source, read_file
from taxasieve.formats.tables import values
from taxasieve.formats.tables.dates import parse_time
from taxasieve.formats.text import decoded

SHEET = r"(?i)(^|_)Image[ _]data\.csv$"
_MAX_BYTES = 2**30
# How each column's name starts, in letters alone. The older sheets add the unit or the format.
_COLUMNS = {
    "file": "imagefilename",
    "species": "speciesname",
    "date": "collectiondate",
    "station": "samplestation",
    "north": "latitude",
    "east": "longitude",
}
# What the instrument's form holds until someone types over it.
_FORM_DATE, _FORM_TEXT = "24/06/2016", ["Station...", "Name...", "Species..."]
_UNCLEAR_DATE = "the date '{}' is not clearly day/month/year (write it as 2024-06-24)"


def is_sheet(path: Path) -> bool:
    with path.open("rb") as file:
        header = re.sub(rb"[^a-z]", b"", file.read(2**10).lower())
    return b"speciesname" in header and b"imagefilename" in header


def read_sheets(paths: Sequence[Path], source: Source) -> pl.DataFrame:
    """Each listed `file` with its `sheet`, `species`, `time`, `station`, position and `note`."""
    listed: list[tuple[str | None, ...]] = []
    for path in paths:
        try:
            listed += _rows(path)
        except (TaxasieveError, OSError, csv.Error) as error:
            source.note(f"{path} is left out, so its specimen has no date or position: {error}.")
    rows = pl.DataFrame(listed, dict.fromkeys(["sheet", *_COLUMNS], pl.String), orient="row")
    rows = rows.with_columns(values.stated(pl.exclude("sheet", "file").replace(_FORM_TEXT, None)))
    facts = rows.select(pl.exclude("sheet", "file")).unique()
    north, east, date = pl.col("north"), pl.col("east"), pl.col("date")
    facts = facts.with_columns(**position(values.degrees(north, 90), values.degrees(east, 180)))
    days = _days(facts["date"].drop_nulls().unique().to_list())
    day = date.replace_strict(days, default=None, return_dtype=pl.Datetime("us", "UTC"))
    # That date is believed only if the position has been filled in.
    untouched = ((date == _FORM_DATE) & pl.col("position_note").is_not_null()).fill_null(False)
    unplaced = pl.any_horizontal(pl.col("latitude", "longitude").is_null())
    notes = (
        pl.when(untouched).then(pl.format("the date {} is the form's own, and is not used", date)),
        pl.when(day.is_null()).then(pl.format(_UNCLEAR_DATE, date)),
        pl.col("position_note").fill_null(
            pl.when(unplaced).then(
                pl.format("the position '{}, {}' is not understood", north, east)
            )
        ),
    )
    facts = facts.with_columns(
        pl.when(~unplaced).then(pl.col("latitude", "longitude")),
        time=pl.when(~untouched).then(day),
        note=pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None),
    )
    joined = rows.join(facts, list(_COLUMNS)[1:], nulls_equal=True, maintain_order="left")
    return joined.drop("date", "north", "east", "position_note").drop_nulls("file")


def _days(dates: Sequence[str]) -> dict[str, datetime | None]:
    """Read dates day first, as the older sheets' heading says: `Collection Date (DD/MM/YYYY)`.

    The date is typed in, so one that can only be month first puts the others in doubt.
    """
    readings = {each: (parse_time(each, True), parse_time(each, False)) for each in dates}
    doubt = any(other and not day for day, other in readings.values())
    return {
        each: None if doubt and other not in (None, day) else day
        for each, (day, other) in readings.items()
    }


def _rows(path: Path) -> Iterator[tuple[str | None, ...]]:
    lines = decoded(read_file(path, _MAX_BYTES)).split("\n")
    # A spreadsheet may have saved it with another separator.
    rows = csv.reader(lines, delimiter=max(";,\t", key=lines[0].count))
    header = [re.sub("[^a-z]", "", name.lower()) for name in next(rows, [])]
    places = [
        next((place for place, name in enumerate(header) if name.startswith(start)), None)
        for start in _COLUMNS.values()
    ]
    if places[0] is None:
        raise TaxasieveError("it has no column Image_File_Name")
    for row in rows:
        yield (
            str(path),
            *(None if n is None or n >= len(row) else row[n].strip() or None for n in places),
        )
