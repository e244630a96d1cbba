"""The user's tables for an assessment: counts, scores, a reference community and class limits."""

import re
from collections.abc import Collection

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.counting.count_tables import IMAGED, SAMPLE_FACTS, sample_times
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.reading import TOTAL, read_header, read_table
from taxasieve.formats.tables.sheets import ROW

MOST_TAXA = 5000
_LARGEST = 1e15
_OF_A_SAMPLE = ("site", "date", "time", "fraction")
_LIKE_A_FRACTION = re.compile(r"sub_?sampl|fraction|aliquot|split|(?<!pro)portion|factor|multipl")
_LIKE_A_SUM = r"(?i)\b(sub)?totals?\b|^(sum|(number|no\.?) of|richness|bmwp|aspt)\b"


def read_counts(origin: Origin, timed: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`sample`, `label` and `count`; and what it says of each sample, in `SAMPLE_FACTS`.

    An empty count is 0, and the rows of one taxon are added. Dates are read only if `timed`.
    """
    table = _count_columns(origin)
    if (is_total := table["label"].str.contains(TOTAL).fill_null(False)).any():
        log.warning(f"{origin} has {is_total.sum()} row(s) of totals, which are left out.")
        table = table.filter(~is_total)
    fix = "may sum up other rows. If so, take the row out. If not, give only the taxon's name."
    cells.refuse_rows(table, table["label"].str.contains(_LIKE_A_SUM), "label", origin, fix)
    table = table.with_columns(_names(table, "sample", origin), _names(table, "label", origin))
    if not 0 < (taxa := table["label"].n_unique()) <= MOST_TAXA:
        raise TaxasieveError(f"{origin} has {taxa:,} labels. It can have 1 to {MOST_TAXA:,}.")
    amounts, fix = _amounts(table, "count", origin), "is no count. Give one, or take the row out."
    cells.refuse_rows(table, amounts.is_null() & table["count"].is_not_null(), "count", origin, fix)
    table = table.with_columns(amounts)
    counts = table.group_by("sample", "label", maintain_order=True).agg(pl.col("count").sum())
    return counts, _sample_facts(table, origin, timed)


def _count_columns(origin: Origin) -> pl.DataFrame:
    columns = ["sample", "label", "count"]
    header = read_header(origin, columns)
    if "count" not in header:
        raise TaxasieveError(
            f"{origin} needs a row for each sample and taxon, with the columns {listing(columns)}. "
            "Stack a table that has a column for each sample or taxon."
        )
    if "estimate" in header:
        raise TaxasieveError(
            f"{origin} is from `taxasieve count`, and its column 'count' has the model's mistakes "
            "in it. Give the folder that `predict` wrote."
        )
    table = read_table(origin, columns, _OF_A_SAMPLE, numbers=["count"])
    unused = [name for name in header if name and name not in table]
    if "fraction" not in table and (like := [*filter(_LIKE_A_FRACTION.search, unused)]):
        raise TaxasieveError(
            f"{origin} has the column '{like[0]}'. If it is the part that was counted, such as "
            "1/4, name it 'fraction'. If not, take it out."
        )
    if unused:
        log.warning(
            f"{origin}: these columns are not used: {listing(unused)}. The rows of one sample and "
            "label are added up."
        )
    return table


def _sample_facts(table: pl.DataFrame, origin: Origin, timed: bool) -> pl.DataFrame:
    table = table.with_columns(
        **{x: pl.lit(None, pl.String) for x in _OF_A_SAMPLE if x not in table}
    )
    facts = table.with_columns(
        cells.labels(table["site"]), fraction=cells.shares(table, "fraction", origin, IMAGED)
    )
    fraction = pl.col("fraction")
    lacking = fraction.is_null() & (pl.col("count") > 0) & (fraction.min().over("sample") < 1)
    partly = "If only some taxa were subsampled, scale up their counts and take the column out."
    fix = "leaves open whether the sample's fraction holds for this taxon. If so, repeat it in "
    fix += f"every row. {partly}"
    cells.refuse_rows(table, facts.select(lacking).to_series(), "fraction", origin, fix)
    for name in _OF_A_SAMPLE:
        value = pl.col(name).cast(pl.String).str.to_lowercase()
        differs = facts.select(value != value.drop_nulls().first().over("sample")).to_series()
        fix = partly if name == "fraction" else "Give each sample a name of its own."
        cells.refuse_rows(table, differs, name, origin, f"is not what the sample has above. {fix}")
    first = pl.col(_OF_A_SAMPLE).drop_nulls().first()
    dated = pl.col(ROW).filter(pl.coalesce("date", "time").is_not_null()).first()
    samples = facts.group_by("sample", maintain_order=True).agg(first, dated)
    time = sample_times(samples, origin) if timed else pl.lit(None, SAMPLE_FACTS["time"])
    samples = samples.select("sample", "site", "fraction", time=time)
    return pl.concat([SAMPLE_FACTS.to_frame(), samples], how="diagonal")


def read_scores(origin: Origin) -> dict[str, float]:
    """Each taxon's score. Names that are joined by + score once."""
    table = read_table(origin, ["label", "score"], [], numbers=["score"])
    table = table.with_columns(_names(table, "label", origin))
    members = table.with_columns(pl.col("label").str.split("+")).explode("label")
    _require_once(members, members["label"].str.strip_chars().str.to_lowercase(), "label", origin)
    scores = cells.numbers(table, "score", origin)
    cells.refuse_rows(table, scores.abs() > 1e6, "score", origin, "is too large for a score.")
    return dict(pl.DataFrame([table["label"], scores]).drop_nulls().rows())


def read_reference(origin: Origin) -> dict[str, float]:
    """Each taxon's share of the reference community, from shares, percentages or counts."""
    table = read_table(origin, ["label"], ["share", "count"], numbers=["share", "count"])
    if len(columns := table.drop(ROW, "label").columns) != 1:
        raise TaxasieveError(f"{origin} needs the column 'label', and either 'share' or 'count'.")
    table = table.with_columns(pl.col(columns).str.strip_suffix("%").str.strip_chars())
    names, amounts = _names(table, "label", origin), _amounts(table, columns[0], origin)
    _require_once(table, names.str.to_lowercase(), "label", origin)
    total = float(amounts.sum())
    if not total or (columns == ["share"] and min(abs(total - 1), abs(total / 100 - 1)) > 0.03):
        raise TaxasieveError(
            f"The column '{columns[0]}' of {origin} adds up to {total:g}. Shares must add up to 1 "
            "or to 100, so put what is missing in a row named 'other'."
        )
    return dict(zip(names, amounts.fill_null(0) / total, strict=True))


def read_limits(origin: Origin, indices: Collection[str], shares: Collection[str]) -> pl.DataFrame:
    """`index`, `class`, and the value `from` which it holds, in rising order.

    The lowest class of an index takes all values below the next. `shares` lie from 0 to 1.
    """
    table = read_table(origin, ["index", "class", "from"], [], numbers=["from"])
    known, fix = {x.replace("_", "-"): x for x in indices}, f"is none of {listing(indices, 12)}."
    cells.filled(table, "index", origin)
    plain = table.with_columns(pl.col("from").str.strip_suffix("%").str.strip_chars())
    scale = pl.when(pl.col("from").str.ends_with("%")).then(100).otherwise(1)
    table = table.with_columns(
        cells.choices(table, "index", origin, known, fix),
        _names(table, "class", origin),
        start=(pl.lit(cells.numbers(plain, "from", origin)) / scale).fill_null(float("-inf")),
    )
    beyond = table["index"].is_in(shares) & (table["start"] > 1)
    cells.refuse_rows(table, beyond, "from", origin, "is above 1. For a half, write 0.5 or 50%.")
    for column, own in (("class", "class"), ("from", "start")):
        _require_once(table, table.select(pl.struct("index", own)).to_series(), column, origin)
    alone = ~table["index"].is_duplicated()
    cells.refuse_rows(table, alone, "index", origin, "has one class only. Add the one below it.")
    return table.sort("index", "start").select("index", "class", pl.col("start").alias("from"))


def _names(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    return cells.filled(table.with_columns(cells.labels(table[column])), column, origin)


def _amounts(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    values = cells.numbers(table, column, origin)
    cells.refuse_rows(table, ~values.is_between(0, _LARGEST), column, origin, "must be 0 or more.")
    return values


def _require_once(table: pl.DataFrame, keys: pl.Series, column: str, origin: Origin) -> None:
    twice = ~keys.is_first_distinct()
    cells.refuse_rows(table, twice, column, origin, "is there twice. Keep one row.")
