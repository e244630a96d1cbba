"""The one reader for every table of a user: CSV, TSV, Excel, Parquet or in memory."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import unguard_formulas
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.sheets import ROW, column_key, open_sheet

SCORE = "score_"
MAX_CLASSES = 2000
TOTAL = r"(?i)^\s*(grand )?totals?:?\s*$"


def read_table(
    origin: Origin,
    required: Sequence[str] = (),
    optional: Collection[str] | None = None,
    scores: str | None = None,
    numbers: Collection[str] = (),
) -> pl.DataFrame:
    """Read a table as trimmed text, null where a cell is empty, with its row numbers in `ROW`.

    Columns are named by `column_key`. Given `optional`, only those and the `required` columns are
    kept. Other columns whose names start with `scores` become Float32 and are named
    `score_<label>`. The columns that `cells.numbers` will read are named in `numbers`, and they
    alone show the file's decimal mark.
    """
    needed = [column_key(name) for name in required]
    known = {*needed, *map(column_key, optional or ())}
    with open_sheet(origin, known) as sheet:
        kept, scored = _names(sheet.header, known, optional is None, scores)
        names = pl.Series([*kept.values(), *scored.values()], dtype=pl.String)
        if missing := [name for name in needed if name not in kept.values()]:
            found = [name.strip() for name in sheet.header if name.strip()]
            has = f"Its columns are {listing(found, 12)}" if found else "It is empty"
            fix = f"It needs a header row with {listing(needed)}."
            raise TaxasieveError(f"{origin} has no column {listing(missing)}. {has}. {fix}")
        if twice := names.filter(~names.is_first_distinct()).to_list():
            raise TaxasieveError(
                f"{origin} has two columns named '{twice[0]}'. Rename one of them."
            )
        if len(scored) > MAX_CLASSES:
            raise TaxasieveError(
                f"{origin} has scores for {len(scored):,} classes, and the limit is "
                f"{MAX_CLASSES:,}. Check that the right columns are named."
            )
        if sheet.warning:
            log.warning(sheet.warning)
        batches = [
            _tidy(rows, sheet.header, kept, scored, origin) for rows in sheet.batches if kept
        ]
    if not any(batch.height for batch in batches):
        raise TaxasieveError(f"{origin} has no rows of data. Check that it was saved in full.")
    table = pl.concat(batches)
    numeric = [name for name in table.columns if name in numbers]
    return cells.settle_decimals(table, numeric, origin, sheet.decimal)


def read_header(origin: Origin, wanted: Collection[str]) -> list[str]:
    """The keys of a table's columns, without reading its rows."""
    with open_sheet(origin, set(map(column_key, wanted))) as sheet:
        return [column_key(name) for name in sheet.header if name.strip()]


def _names(
    header: list[str], known: set[str], keep_all: bool, scores: str | None
) -> tuple[dict[str, str], dict[str, str]]:
    """The names of the columns of text and of those of scores, by position."""
    titles = unguard_formulas(pl.DataFrame({"title": header}, {"title": pl.String}))["title"]
    prefix = r"[\s_-]".join(map(pl.escape_regex, re.split(r"[\s_-]", scores or "")))
    labels = cells.labels(titles.str.extract(rf"(?is)^\s*{prefix}(.+)").str.strip_chars())
    kept, scored = {}, {}
    for position, (key, label) in enumerate(zip(map(column_key, titles), labels, strict=True)):
        if scores and label and key not in known:
            scored[str(position)] = SCORE + label
        elif key in known or (keep_all and key and key != ROW):
            kept[str(position)] = key
    return kept, scored


def _tidy(
    batch: pl.DataFrame,
    header: list[str],
    kept: dict[str, str],
    scored: dict[str, str],
    origin: Origin,
) -> pl.DataFrame:
    """Name and trim the cells, and drop rows of totals and rows without data."""
    is_total = batch["0"].cast(pl.String).str.contains(TOTAL)
    for row in batch[ROW].filter(is_total):
        log.warning(f"{origin}, row {row} holds totals, so it is left out.")
    batch = batch.filter(~is_total.fill_null(False)).with_columns(cells.trimmed(pl.col(*kept)))
    looked_at = [*kept, *list(scored)[:1]]
    batch = batch.filter(pl.any_horizontal(_is_data(n, header[int(n)]) for n in looked_at))
    batch = batch.select(ROW, *kept, *scored).rename(kept | scored)
    return unguard_formulas(batch.with_columns(_scores(batch, n, origin) for n in scored.values()))


def _is_data(position: str, title: str) -> pl.Expr:
    """Whether a cell holds more than its column's name or unit, a dash or a Markdown fence."""
    known = f"{pl.escape_regex(title.strip())}|{cells.unit_of(column_key(title))}|-|```"
    pattern = rf'(?i)^[\s"(\[\ufeff]*({known})?[\s")\]]*$'
    return ~pl.col(position).cast(pl.String).str.contains(pattern)


def _scores(batch: pl.DataFrame, name: str, origin: Origin) -> pl.Series:
    values = batch[name].cast(pl.Float32, strict=False)
    if values.has_nulls():
        text = batch.select(ROW, cells.trimmed(pl.col(name)))
        values = cells.numbers(text, name, origin, small=True).cast(pl.Float32)
    return values
