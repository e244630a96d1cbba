"""The user's tables of facts about samples and about taxa. A row named `*` holds defaults."""

from collections.abc import Collection

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log, nearest
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.counting import mass_equations
from taxasieve.formats.tables.origins import Origin, Table, origin_of
from taxasieve.formats.tables.reading import read_table
from taxasieve.formats.tables.sheets import ROW, column_key

EVERY = "*"
# Holds the values of the user's own column, by which samples or taxa are added up. No column's key
# has a space.
CHOSEN = "chosen column"
_PLACE = ("latitude", "longitude", "depth_m", "depth_min_m", "depth_max_m")
SAMPLE_FACTS = pl.Schema(
    {
        "sample": pl.String(),
        "time": pl.Datetime("us", "UTC"),
        "site": pl.String(),
        **dict.fromkeys(("volume_ml", "fraction", "area_m2"), pl.Float64()),
        **dict.fromkeys(_PLACE, pl.Float64()),
        CHOSEN: pl.String(),
    }
)
# An alert level is given in the unit of one of these columns of the counts.
ALERTS = {
    f"alert_{column}": column for column in ("cells_per_l", "per_ml", "per_l", "per_m3", "per_m2")
}
TAXON_FACTS = pl.Schema(
    {
        "label": pl.String(),
        **dict.fromkeys(("cells_per_image", "carbon_pg", *ALERTS), pl.Float64()),
        "carbon_equation": pl.String(),
        "living": pl.Boolean(),
        "scientific_name": pl.String(),
        "scientific_name_id": pl.String(),
        **dict.fromkeys(("kingdom", "taxon_rank", "life_stage"), pl.String()),
        **mass_equations.SCHEMA,
        CHOSEN: pl.String(),
    }
)
_MILLILITRES = {"volume_ml": 1.0, "volume_l": 1e3, "volume_m3": 1e6}
# Beyond these, a value is a typing error, and products of such values overflow.
_SMALLEST, _LARGEST = 1e-12, 1e15
_TEXT = ("site", "scientific_name", "scientific_name_id")
_SHORT_NAMES = {"lat": "latitude", "lon": "longitude", "long": "longitude"}
# In a workbook, a time without a date lies on Excel's first day, and a mere date at midnight.
_NO_DATE, _NO_CLOCK = r"^1899-12-3[01][ T]", r"[ T]0?0:00(:00(\.0+)?)?$"
# The equations from biovolume to carbon, and other ways to say them.
_EQUATIONS = {name: name for name in ("diatom", "large-diatom", "non-diatom", "none")}
_EQUATIONS |= {"nondiatom": "non-diatom", "protist": "non-diatom"}
_EQUATIONS |= {f"{name}s": value for name, value in _EQUATIONS.items() if "diatom" in name}
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)
# Those of the samples.csv that `predict` writes, which users fill in and give back.
_OUR_COLUMNS = ["volume_source", "note", "images", "unreadable", "familiar", "drift", "advice"]
_OUR_COLUMNS += ["instrument", "station", "worms_match", "worms_candidates", "worms_asked"]
IMAGED = "the share of the sample that was imaged: 0.25, 1/4 or 25% for a quarter"
WORMS_LSID = "urn:lsid:marinespecies.org:taxname:"


def read_samples(
    given: Table, samples: Collection[str], others: bool = False, chosen: str | None = None
) -> pl.DataFrame:
    """The rows about `samples` and the row of defaults, in `SAMPLE_FACTS`.

    With `others`, rows about further samples are expected.
    """
    origin = origin_of(given, "sample")
    columns = [*SAMPLE_FACTS, "date", *_MILLILITRES]
    table = _read(origin, "sample", columns, samples, chosen, others)
    volumes = [_positive(table, name, origin) * scale for name, scale in _MILLILITRES.items()]
    _at_most_one(table, list(_MILLILITRES), origin, "volume")
    facts = table.with_columns(
        *(cells.ranged(table, name, origin) for name in _PLACE),
        time=sample_times(table, origin),
        site=cells.one_spelling("site"),
        volume_ml=pl.coalesce(volumes),
        fraction=cells.shares(table, "fraction", origin, IMAGED),
        area_m2=_positive(table, "area_m2", origin),
    )
    return facts.select(SAMPLE_FACTS.names()).cast(SAMPLE_FACTS).drop_nulls("sample")


def read_taxa(given: Table, labels: Collection[str], chosen: str | None = None) -> pl.DataFrame:
    """The rows about `labels` and the row of defaults, in `TAXON_FACTS`."""
    origin = origin_of(given, "taxon")
    table = _read(origin, "label", list(TAXON_FACTS), labels, chosen)
    numeric = ["cells_per_image", "carbon_pg", *ALERTS]
    _at_most_one(table, list(ALERTS), origin, "alert level")
    named = table["scientific_name"].is_not_null() | table["scientific_name_id"].is_not_null()
    fix = "stands for every taxon, so it cannot have a scientific name. Remove the name."
    cells.refuse_rows(table, named & (table["label"] == EVERY), "label", origin, fix)
    equations = f"must be one of {listing(sorted(set(_EQUATIONS.values())))}."
    facts = table.with_columns(
        *(_positive(table, name, origin, or_zero=True) for name in numeric),
        cells.choices(table, "carbon_equation", origin, _EQUATIONS, equations),
        cells.choices(table, "living", origin, _ANSWERS, "must be one of 'no', 'yes'."),
        pl.col("scientific_name_id").str.replace(r"^(\d+)$", WORMS_LSID + "${1}"),
    )
    facts = facts.with_columns(mass_equations.read(facts, origin))
    return facts.select(TAXON_FACTS.names()).cast(TAXON_FACTS).drop_nulls("label")


def defaults(facts: pl.DataFrame, column: str) -> pl.Expr:
    """The value that the row `*` gives a column; null if there is none."""
    values = facts.filter(pl.first() == EVERY)[column]
    return pl.lit(values[0] if len(values) else None, values.dtype)


def _with_chosen(table: pl.DataFrame, chosen: str, origin: Origin) -> pl.DataFrame:
    if (key := column_key(chosen)) not in table.drop(ROW):
        found = listing(table.drop(ROW).columns, 12)
        raise TaxasieveError(f"{origin} has no column '{chosen}'. Its columns are {found}.")
    table = table.with_columns(cells.labels(table[key]).alias(CHOSEN))
    return table.with_columns(cells.one_spelling(CHOSEN))


def _read(
    origin: Origin,
    key: str,
    columns: list[str],
    names: Collection[str],
    chosen: str | None,
    others: bool = False,
) -> pl.DataFrame:
    """Every one of `columns` as text. `key` is spelled as in `names`, and null if not there."""
    kinds = {**SAMPLE_FACTS, **TAXON_FACTS, **dict.fromkeys(_MILLILITRES, pl.Float64())}
    numeric = [name for name in columns if kinds.get(name) == pl.Float64]
    numeric += [short for short, name in _SHORT_NAMES.items() if name in numeric]
    table = read_table(origin, [key], numbers=numeric)
    table = table.rename({a: b for a, b in _SHORT_NAMES.items() if a in table and b not in table})
    table = _with_chosen(table, chosen, origin) if chosen else table
    usable = f"Beside '{key}', it can have {listing(sorted(set(columns) - {key, CHOSEN}), 25)}."
    used = ROW, *columns, *_OUR_COLUMNS, column_key(chosen or "")
    unused = [name for name in table.columns if name not in used]
    if not set(table.columns) & set(columns) - {key}:
        raise TaxasieveError(f"{origin} has no column that `count` can use. {usable}")
    if unused:
        own = f"One of your own is used by {'--by' if key == 'sample' else '--group'}."
        log.warning(f"{origin}: these columns are not used: {listing(unused)}. {usable} {own}")
    absent = {name: pl.lit(None, pl.String) for name in columns if name not in table.columns}
    table = table.with_columns(**absent)
    table = table.with_columns(cells.labels(table[name]) for name in _TEXT if name in columns)
    # A spreadsheet may have turned 1.0 into 1, but 1.0 and 1.00 can also be two samples.
    known = pl.Series(list(names), dtype=pl.String)
    plain, exact = cells.labels(known), table[key].is_in([*names, EVERY])
    spellings = dict(zip(*(each.filter(plain.is_unique()) for each in (plain, known)), strict=True))
    spellings |= {name: name for name in (*names, EVERY)}
    table = table.with_columns(table[key].zip_with(exact, cells.labels(table[key])))
    given = cells.filled(table, key, origin)
    twice = ~given.replace(spellings).is_first_distinct()
    cells.refuse_rows(table, twice, key, origin, "is there twice. Keep one row.")
    if not others and (unknown := [name for name in given if name not in spellings]):
        message = f"{origin} names {listing(unknown)}, which the results do not have."
        message += f" Nearest to '{unknown[0]}' are {nearest(unknown[0], names)}." if names else ""
        if len(unknown) == table.height:
            raise TaxasieveError(f"{message} Correct the column '{key}'.")
        log.warning(message)
    return table.with_columns(pl.Series(key, [spellings.get(name) for name in given], pl.String))


def _at_most_one(table: pl.DataFrame, columns: list[str], origin: Origin, what: str) -> None:
    for position, column in enumerate(columns[1:], 1):
        earlier = pl.any_horizontal(pl.col(columns[:position]).is_not_null())
        both = table.select(earlier & pl.col(column).is_not_null()).to_series()
        cells.refuse_rows(table, both, column, origin, f"is a second {what}. Give it in one unit.")


def _positive(table: pl.DataFrame, column: str, origin: Origin, or_zero: bool = False) -> pl.Series:
    values = cells.numbers(table, column, origin)
    least = "0 or more" if or_zero else "more than 0"
    fix = f"must be {least}, and of a sensible size. Leave the cell empty if it is unknown."
    bad = ~values.is_between(0 if or_zero else _SMALLEST, _LARGEST)
    cells.refuse_rows(table, bad, column, origin, fix)
    return values


def sample_times(table: pl.DataFrame, origin: Origin) -> pl.Series:
    """Each row's time, from a `date` column, a `time` column, or both."""
    dates = cells.times(table, "date", origin)
    day = cells.names(table["date"]).str.replace(_NO_CLOCK, "")
    clock = cells.names(table["time"]).str.replace(_NO_DATE, "")
    alone = pl.when(clock.str.contains(r"^\d{4}-\d\d-\d\d")).then(clock)
    moment = pl.coalesce(alone, pl.concat_str(day, clock, separator=" ", ignore_nulls=True))
    times = cells.times(table.with_columns(time=moment.replace("", None)), "time", origin)
    # A zone can move a time into the day before or after.
    apart = (times - dates).dt.total_days().abs() > 1
    cells.refuse_rows(
        table, apart, "time", origin, "is not on the row's date. Correct one of them."
    )
    return times
