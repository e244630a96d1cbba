"""One EcoTaxa table, as a row for each image."""

import codecs
import posixpath

import polars as pl

from taxasieve.data.errors import TaxasieveError
from taxasieve.data.items import ReadOptions
from taxasieve.formats.ecotaxa.archive import OUTSIDE, place_of

_ANNOTATION = ("category", "category_id", "status", "hierarchy")
_COLUMNS = (
    *("object_id", "img_file_name", "img_rank", "object_date", "object_time"),
    *("sample_id", "sample_tot_vol", "acq_sub_part"),
    *(f"object_annotation_{name}" for name in _ANNOTATION),
)
_UNKNOWN_VOLUME = 999_999
_ML_PER_CUBIC_METRE = 1e6


def parse_table(data: bytes, name: str, options: ReadOptions) -> pl.DataFrame:
    """Read the table at the path `name` inside its archive.

    The result has the columns of items, and `rank`, `hierarchy`, `sample_id` and `volume_ml`.
    """
    chosen = {key: value.lower() for key in ("specimen", "sample") if (value := vars(options)[key])}
    cells, present = _cells(data, {*_COLUMNS, *chosen.values()})
    if lacking := [column for column in _COLUMNS[:2] if column not in present]:
        raise TaxasieveError(
            f"it has no column {lacking[0]}; export from EcoTaxa with images, and keep the tabs"
        )
    folder = posixpath.dirname(name)
    places = [file and place_of(folder, file) for file in cells["img_file_name"].to_list()]
    category, category_id, status, hierarchy = (pl.col(c) for c in _COLUMNS[-4:])
    statuses = ["validated", "predicted", "dubious"] if options.unvalidated else ["validated"]
    volume, part = _positive("sample_tot_vol"), _positive("acq_sub_part")
    return cells.with_columns(member=pl.Series(places, dtype=pl.String)).select(
        "member",
        "sample_id",
        id="object_id",
        rank=pl.col("img_rank").cast(pl.Float64, strict=False),
        label=pl.when(status.str.to_lowercase().is_in(statuses)).then(
            pl.coalesce(category, category_id)
        ),
        hierarchy=hierarchy,
        time=_time(),
        volume_ml=pl.when(volume != _UNKNOWN_VOLUME).then(volume * _ML_PER_CUBIC_METRE),
        fraction=1 / part,
        # A blank in this column, unlike its absence, leaves the imaged share unknown.
        unknown_share=part.is_null() & pl.lit("acq_sub_part" in present),
        error=pl.when(pl.col("img_file_name").is_null())
        .then(pl.lit("the table names no image file"))
        .when(pl.col("member").is_null())
        .then(pl.lit(OUTSIDE)),
        **{
            key: pl.col(chosen[key]) if key in chosen else pl.lit(None, pl.String)
            for key in ("specimen", "sample")
        },
    )


def _cells(data: bytes, wanted: set[str]) -> tuple[pl.DataFrame, set[str]]:
    """The wanted columns as text, null where the table lacks them, and the names that it has."""
    if not data.startswith(codecs.BOM_UTF8) and not data.isascii():
        # EcoTaxa's rule is Latin-1 unless there is a byte order mark, but its Python client writes
        # UTF-8 without one. Latin-1 text with accents is next to never valid UTF-8.
        try:
            data.decode()
        except UnicodeDecodeError:
            data = data.decode("latin-1").encode()
    try:
        table = pl.scan_csv(data, separator="\t", infer_schema=False, encoding="utf8-lossy")
        names = {name.strip().lower(): name for name in table.collect_schema()}
        columns = {
            column: pl.nth(list(table.collect_schema()).index(names[column])).str.strip_chars()
            for column in wanted & names.keys()
        }
        cells = table.select(**columns).collect()
    except pl.exceptions.PolarsError as error:
        raise TaxasieveError(f"it is damaged: {str(error).splitlines()[0]}") from error
    absent = dict.fromkeys(wanted - names.keys(), pl.lit(None, pl.String))
    cells = cells.with_columns(**absent).with_columns(pl.all().replace("", None))
    filled = pl.any_horizontal(pl.all().is_not_null())
    tags = pl.all_horizontal(pl.all().str.contains(r"(?i)^\[[tf]\]$").fill_null(True))
    return cells.filter(filled & ~tags), set(names)


def _positive(column: str) -> pl.Expr:
    value = pl.col(column).cast(pl.Float64, strict=False)
    return pl.when(value.is_finite() & (value > 0)).then(value)


def _time() -> pl.Expr:
    """From YYYYMMDD or YYYY-MM-DD, and HHMM, HHMMSS or HH:MM:SS, whose leading 0 may be lost."""
    clock = pl.col("object_time").str.replace_all(":", "").fill_null("0")
    seconds = pl.when(clock.str.len_chars() <= 4).then(clock + "00").otherwise(clock).str.zfill(6)
    text = pl.col("object_date").str.replace_all("-", "") + seconds
    return text.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", time_zone="UTC", strict=False)
