"""One EcoTaxa table, as a row for each image."""

import posixpath
from datetime import datetime
from io import BytesIO

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.archives import OUTSIDE, place_of
from taxasieve.formats.instruments.ecotaxa import sizes, volumes
from taxasieve.formats.instruments.samples import position
from taxasieve.formats.tables import values
from taxasieve.formats.tables.dates import clear_time, parse_column
from taxasieve.formats.tables.sheets import MAX_COLUMNS
from taxasieve.formats.text import decoded
from taxasieve.store.items import ReadOptions

_ANNOTATION = ("category", "category_id", "parent_category", "status", "hierarchy")
_PLACE = {
    "object_lat": "latitude",
    "object_lon": "longitude",
    "object_depth_min": "depth_min_m",
    "object_depth_max": "depth_max_m",
}
_COLUMNS = (
    *("object_id", "img_file_name", "img_rank", "object_date", "object_time", *_PLACE),
    *("sample_id", "sample_stationid", "acq_id", "acq_instrument"),
    *(f"object_annotation_{name}" for name in _ANNOTATION),
    *sizes.COLUMNS,
    *volumes.COLUMNS,
)


def parse_table(data: bytes, name: str, options: ReadOptions) -> tuple[pl.DataFrame, list[str]]:
    """Read the table at the path `name` inside its archive, and say what was not understood.

    The result has the columns of items and of `volumes.facts`, and what tells objects, categories
    and samples apart.
    """
    chosen = {key: value.lower() for key in ("specimen", "sample") if (value := vars(options)[key])}
    table, present, problems = _cells(data, {*_COLUMNS, *chosen.values()})
    if lacking := [column for column in _COLUMNS[:2] if column not in present]:
        raise TaxasieveError(
            f"it has no column {lacking[0]}; export from EcoTaxa with images, and keep the tabs"
        )
    folder = posixpath.dirname(name)
    places = [file and place_of(folder, file) for file in table["img_file_name"].to_list()]
    table = table.with_columns(
        values.stated(pl.col("object_date", "object_time", *_PLACE, *volumes.COLUMNS)),
        member=pl.Series(places, dtype=pl.String),
        instrument=pl.col("acq_instrument").str.to_lowercase().str.replace_all(r"[\s_-]", ""),
    )
    understood = {
        "object_date": pl.lit(parse_column(table["object_date"], _date)),
        "object_time": values.clock(pl.col("object_time")),
        "object_lat": values.degrees(pl.col("object_lat"), 90),
        "object_lon": values.degrees(pl.col("object_lon"), 180),
        **{name: values.depth(pl.col(name)) for name in list(_PLACE)[2:]},
    }
    read = table.select(**understood)
    for column in understood:
        if len(odd := table[column].filter(read[column].is_null()).drop_nulls()):
            problems.append(f"{column} '{odd[0][:40]}' is not understood in {len(odd):,} row(s)")
    positions = read.select(**position(pl.col("object_lat"), pl.col("object_lon")))
    category, category_id, parent, status, hierarchy = (
        pl.col(f"object_annotation_{name}") for name in _ANNOTATION
    )
    statuses = ["validated", "predicted", "dubious"] if options.unvalidated else ["validated"]
    day, clock = read["object_date"], read["object_time"]
    rows = table.select(
        *("member", "sample_id", "acq_id", "instrument"),
        *positions,
        *(read[column].alias(name) for column, name in list(_PLACE.items())[2:]),
        id="object_id",
        station="sample_stationid",
        img_rank=values.number(pl.col("img_rank")).cast(pl.Int32, strict=False),
        status=status.str.to_lowercase(),
        label=pl.when(status.str.to_lowercase().is_in(statuses)).then(
            pl.coalesce(category, category_id)
        ),
        hierarchy=hierarchy,
        parent=pl.coalesce(hierarchy.str.extract(r"([^>]+)>[^>]+$").str.strip_chars(), parent),
        category_id=category_id,
        time=pl.coalesce(day + clock, day),
        error=pl.when(pl.col("img_file_name").is_null())
        .then(pl.lit("the table names no image file"))
        .when(pl.col("member").is_null())
        .then(pl.lit(OUTSIDE)),
        **{
            key: pl.col(chosen[key]) if key in chosen else pl.lit(None, pl.String)
            for key in ("specimen", "sample")
        },
    )
    measured, unclear = sizes.facts(table, present)
    water = volumes.facts(table.with_columns(day=day), present)
    return pl.concat([rows, measured, water], how="horizontal"), [*problems, *unclear]


def _date(text: str) -> datetime | None:
    """From YYYYMMDD, or whatever a spreadsheet made of it, unless day and month are in doubt."""
    return clear_time(text.removesuffix(".0"))


def _cells(data: bytes, wanted: set[str]) -> tuple[pl.DataFrame, set[str], list[str]]:
    """The wanted columns as text, null where the table lacks them; its names; and its faults."""
    if b"\r" in data or not data.isascii():
        data = decoded(data).encode()
    data = data.lstrip(b"\n")
    if data.partition(b"\n")[0].count(b"\t") > MAX_COLUMNS:
        raise TaxasieveError(f"it has more than {MAX_COLUMNS:,} columns")
    try:
        table = pl.scan_csv(data, separator="\t", infer_schema=False, encoding="utf8-lossy")
        header = list(table.collect_schema())
        names = {name.strip().lower(): place for place, name in enumerate(header)}
        columns = {name: pl.nth(names[name]).str.strip_chars() for name in wanted & names.keys()}
        found = table.select(**columns).collect()
    except pl.exceptions.PolarsError as error:
        raise TaxasieveError(f"it is damaged: {str(error).splitlines()[0]}") from error
    problems = _uneven_lines(data, len(header), found.height)
    absent = dict.fromkeys(wanted - names.keys(), pl.lit(None, pl.String))
    found = found.with_columns(**absent).with_columns(pl.all().replace("", None))
    filled = pl.any_horizontal(pl.all().is_not_null())
    tags = pl.all_horizontal(pl.all().str.contains(r"(?i)^\[[tf]\]$").fill_null(True))
    header_again = (pl.col("object_id").str.to_lowercase() == "object_id").fill_null(False)
    return found.filter(filled & ~tags & ~header_again), set(names), problems


def _uneven_lines(data: bytes, width: int, rows: int) -> list[str]:
    """A clause on lines that lost a tab or a line end. A lost quotation mark is an error."""
    tabs = [line.count(b"\t") for line in BytesIO(data) if line.strip()][1:]
    if sum(count == width - 1 for count in tabs) > rows:
        raise TaxasieveError("a quotation mark is not closed, so rows run into one another")
    if uneven := sum(count != width - 1 for count in tabs):
        return [f"{uneven:,} line(s) have more or fewer cells than the header, and may be misread"]
    return []
