"""What is known about each sample, and about the periods and audited pools that they add up to."""

from collections import Counter

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.counting.places import NEAR_DEGREES, qualifiers
from taxasieve.formats.instruments.ifcb.names import bin_of
from taxasieve.formats.tables.cells import one_spelling
from taxasieve.formats.tables.counting.count_tables import (
    CHOSEN,
    EVERY,
    SAMPLE_FACTS,
    defaults,
    read_samples,
)
from taxasieve.formats.tables.origins import Origin
from taxasieve.imaging.appearance import describe_unlike
from taxasieve.prediction.doubts import Doubts
from taxasieve.prediction.drift import RETRAIN
from taxasieve.store.items import PLACE_SCHEMA
from taxasieve.store.record import EMPTY_FOLDER, EMPTY_FRAMES, IS_ZERO
from taxasieve.store.results import ResultsFolder

# The lengths of the periods, and how one is named.
PERIODS = {"day": ("1d", "%Y-%m-%d"), "week": ("1w", "%G-W%V"), "month": ("1mo", "%Y-%m")}
_NO_PERIOD = pl.when(pl.col("time").is_null()).then("time")
_SIZES = ("size", "lost", "unreadable")


class NoSamplesError(TaxasieveError):
    """The results hold nothing that is a sample."""


def describe_samples(
    results: ResultsFolder, table: Origin | None, chosen: str | None = None
) -> pl.DataFrame:
    """One row a sample, with `SAMPLE_FACTS`, `volume_source`, `note` and the sizes in `_sizes`.

    A sample's own row in the table comes first, then the instrument's files, then the row `*`.
    `fraction` is null where each item has its own, and `fractions` lists those that occur.
    A folder without images is a sample, of zeros, if the table has a row for it.
    """
    stated = pl.concat([results.samples, empty := results.empty_folders])
    known = stated.with_columns(pl.col("sample").fill_null(""))
    known = known.join(_sizes(results, _NO_PERIOD).drop("period"), "sample", "full", coalesce=True)
    if len(mixed := known.filter(pl.col("sites") > 1)["sample"]):
        log.warning(
            f"The images of {listing(mixed.sort())} come from several sites, and are counted "
            "together. Give each site's images a `sample` of their own."
        )
    names = known["sample"].to_list()
    given = (
        read_samples(table, names, results.partial, chosen) if table else SAMPLE_FACTS.to_frame()
    )
    unlisted = empty.join(given, "sample", "anti")["sample"]
    if (known := known.filter(~pl.col("sample").is_in(unlisted.implode()))).is_empty():
        raise NoSamplesError(f"{results.folder} holds no samples, so there is nothing to count.")
    if len(zeros := empty.join(given, "sample", "semi")["sample"]):
        log.warning(
            f"{listing(zeros)} count(s) as zero, since the folder holds no images. If its images "
            f"are somewhere else, take its row out of {table}."
        )
    if table and len(unlisted):
        log.warning(
            f"There are no images in the folder(s) {listing(unlisted)}. If one is a sample in "
            f"which nothing was found, give it a row in {table}, and it counts as zero."
        )
    own = given.select("sample", pl.exclude("sample").name.prefix("own_"))
    facts = known.join(own, "sample", "left")
    split = pl.col("fractions").list.len().fill_null(0) > 0
    if table:
        _warn_of_gaps(facts, given, split, table)
    facts = facts.with_columns(
        pl.col(_SIZES).fill_null(0),
        time=pl.coalesce("own_time", "time", "first_image", defaults(given, "time")),
        volume_ml=pl.coalesce(
            "own_volume_ml", "volume_ml", "pending_ml", defaults(given, "volume_ml")
        ),
        volume_source=pl.when(pl.col("own_volume_ml").is_null()).then("volume_source"),
        fraction=pl.coalesce(
            "own_fraction", pl.when(~split).then(defaults(given, "fraction").fill_null(1.0))
        ),
        site=pl.coalesce("own_site", "site", defaults(given, "site")),
        last_image=pl.when(pl.col("own_time").is_null()).then("last_image"),
        area_m2=pl.coalesce("own_area_m2", defaults(given, "area_m2")),
        instrument=pl.coalesce("instrument", bin_of(pl.col("sample")).str.extract(r"(IFCB\d+)")),
        **{name: _placed(name, given) for name in PLACE_SCHEMA},
        **{CHOSEN: pl.coalesce(f"own_{CHOSEN}", defaults(given, CHOSEN))},
    )
    facts = _awaiting_fractions(facts, given, split)
    facts = facts.sort("sample").with_columns(one_spelling("site"))
    typed = pl.when(pl.col("volume_ml").is_not_null()).then(pl.lit("sample table"))
    facts = facts.with_columns(
        pl.col("volume_source").fill_null(typed),
        series=pl.coalesce("site", "instrument"),
        fractions=pl.when(pl.col("fraction").is_null())
        .then("fractions")
        .otherwise(pl.concat_list("fraction")),
    )
    return facts.drop("^own_.*$", "first_image").sort("time", "sample", nulls_last=True)


def _placed(name: str, given: pl.DataFrame) -> pl.Expr:
    """One `depth_m` is both the least and the greatest depth."""
    typed = [name, "depth_m"] if "depth" in name else [name]
    return pl.coalesce(*(f"own_{n}" for n in typed), name, *(defaults(given, n) for n in typed))


def _awaiting_fractions(facts: pl.DataFrame, given: pl.DataFrame, split: pl.Expr) -> pl.DataFrame:
    """A sample whose imaged share is unknown has no concentration until the table gives one."""
    stated = pl.coalesce("own_fraction", pl.when(~split).then(defaults(given, "fraction")))
    usable = stated.is_not_null() | ~pl.col("fraction_unknown").fill_null(False)
    settled = pl.col("note").str.replace_all(r"[^;]*so give the fraction[^;]*;? ?", "")
    return facts.with_columns(
        pl.when(usable).then(pl.col("volume_ml", "area_m2", "volume_source")),
        fraction_unknown=~usable,
        note=pl.when(usable)
        .then(settled.str.strip_chars("; ").replace("", None))
        .otherwise("note"),
    )


def _sizes(results: ResultsFolder, period: pl.Expr) -> pl.DataFrame:
    """Individuals read (`size`) and unread (`lost`), and `unreadable` images."""
    first, failed, time = pl.col("view") == 0, pl.col("error").is_not_null(), pl.col("time")
    rows = results.scan().with_columns(pl.col("sample").fill_null(""))
    # Single images are grouped by day, which is all that a period needs of their times.
    day = pl.when(pl.col("specimen").is_null()).then(time.dt.date())
    groups = rows.group_by("sample", "specimen", "site", day=day).agg(
        time.min(),
        read=(first & ~failed).sum(),
        unread=(first & failed).sum(),
        unreadable=failed.sum(),
    )
    single, read, site = pl.col("specimen").is_null(), pl.col("read"), pl.col("site")
    sizes = groups.group_by("sample", period=period).agg(
        pl.col("unreadable").sum(),
        first_image=time.min(),
        last_image=time.max(),
        site=pl.when(site.drop_nulls().n_unique() == 1).then(site.drop_nulls().first()),
        sites=site.drop_nulls().n_unique(),
        size=pl.when(single).then(read).otherwise(read > 0).sum(),
        lost=pl.when(single).then("unread").otherwise(read == 0).sum(),
    )
    shares = rows.select("sample", "fraction").drop_nulls().unique().group_by("sample")
    shares_of = shares.agg(fractions="fraction")
    return sizes.join(shares_of, "sample", "left").collect(engine="streaming")


def _warn_of_gaps(facts: pl.DataFrame, given: pl.DataFrame, split: pl.Expr, table: Origin) -> None:
    def names(*conditions: pl.Expr) -> str:
        return listing(facts.filter(*conditions)["sample"].sort())

    listed, stated = pl.col("sample").is_in(given["sample"].implode()), pl.col("own_fraction")
    if EVERY not in given["sample"] and (absent := names(~listed)):
        log.warning(f"{table} has no row for {absent}.")
    if replaced := names(split, stated.is_not_null()):
        log.warning(f"For {replaced}, the fraction in {table} replaces EcoTaxa's acq_sub_part.")
    in_use = given["fraction"].count() and pl.select(defaults(given, "fraction")).item() is None
    if in_use and (whole := names(~split, stated.is_null())):
        log.warning(f"{table} gives no fraction for {whole}, so all of each is taken to be imaged.")


def with_doubts(samples: pl.DataFrame, doubts: Doubts) -> pl.DataFrame:
    """Add to each sample's `note` what may be wrong with its results."""
    doubt = pl.col("sample").replace_strict(doubts.notes, default=None, return_dtype=pl.String)
    notes = pl.concat_str("note", doubt, separator="; ", ignore_nulls=True)
    return samples.with_columns(note=notes.replace("", None))


def appearance_warning(results: ResultsFolder) -> str | None:
    """What `predict` said if the images differ grossly, since counts are often read without it."""
    unlike: Counter[str] = Counter()
    for notes in results.notes:
        unlike.update(notes["unlike"])
    images = unlike.total() and results.scan().select(pl.col("error").null_count()).collect().item()
    return describe_unlike(unlike, images) if images else None


def in_units(
    samples: pl.DataFrame,
    results: ResultsFolder,
    by: str,
    pool: bool = False,
    measured: bool = True,
) -> pl.DataFrame:
    """Add `unit`: the sample; the value of its column `by`; or its site, if any, and UTC period.

    A sample stays on its own if it has no time, or lacks a volume or area that the others have. One
    that is only a heap of images from several periods gets a row for each, and `period` says which.
    Volumes and areas matter only if they are to be `measured`. Without `pool`, other places, depths
    and instruments are other units, each with its `series`.
    """
    if by == "sample":
        return samples.with_columns(
            unit="sample",
            period=_NO_PERIOD,
            length=pl.lit(None, pl.String),
        )
    if by not in PERIODS:
        return _by_column(samples, by, measured)
    length, spelling = PERIODS[by]
    samples, start = _spread_out(samples, results, by), pl.col("time").dt.truncate(length)
    name = pl.concat_str("site", start.dt.to_string(spelling), separator=" ", ignore_nulls=True)
    samples = samples.with_columns(unit=pl.when(pl.col("time").is_not_null()).then(name))
    if not samples["unit"].count():
        raise TaxasieveError(
            f"--by {by} needs times, and no sample has one. Give them in a --samples table, or "
            "take them from the file names with `taxasieve predict --time`."
        )
    apart = pl.lit(None, pl.String) if pool else pl.lit(qualifiers(samples, by))
    series = pl.concat_str("site", apart, separator=" ", ignore_nulls=True).replace("", None)
    longer = pl.concat_str(series, start.dt.to_string(spelling), separator=" ", ignore_nulls=True)
    samples = samples.with_columns(
        series=series, unit=pl.when(pl.col("unit").is_not_null()).then(longer)
    )
    return _or_alone(samples, by, "a time", start, measured)


def _by_column(samples: pl.DataFrame, column: str, measured: bool) -> pl.DataFrame:
    if not samples[column].count():
        raise TaxasieveError(
            "No sample has a value to be added up by. Give each a row in a --samples table, with "
            "that column filled in."
        )
    samples = samples.with_columns(unit=column, period=_NO_PERIOD, length=pl.lit(None, pl.String))
    return _or_alone(
        samples, "site" if column == "site" else "set", "a name", pl.col("time"), measured
    )


def _or_alone(
    samples: pl.DataFrame, what: str, needs: str, start: pl.Expr, measured: bool
) -> pl.DataFrame:
    """A sample that has no `unit`, or cannot be added to its unit, becomes one of its own."""
    given = [pl.col(name).is_not_null() & measured for name in ("volume_ml", "area_m2")]
    odd = pl.any_horizontal(~each & each.any().over("unit") for each in given)
    samples = samples.with_columns(unit=pl.when(~odd).then("unit"))
    if len(alone := samples.filter(pl.col("unit").is_null())["sample"].unique(maintain_order=True)):
        log.warning(
            f"Not added to a {what}, for lack of {needs}, a volume or an area: {listing(alone)}. "
            "They keep rows of their own."
        )
    own_name = pl.when(pl.col("sample").is_in(pl.col("unit").implode())).then(
        pl.col("sample") + " (sample)"
    )
    return samples.with_columns(
        time=pl.when(pl.col("unit").is_null()).then("time").otherwise(start),
        unit=pl.coalesce("unit", own_name, "sample"),
    )


def _spread_out(samples: pl.DataFrame, results: ResultsFolder, by: str) -> pl.DataFrame:
    """Cut up the samples whose images span periods. One with a volume or an area stays whole."""
    length, first, last = PERIODS[by][0], pl.col("time"), pl.col("last_image")
    spans = (first.dt.truncate(length) < last.dt.truncate(length)).fill_null(False)
    measured = pl.any_horizontal(pl.col("volume_ml", "area_m2").is_not_null())
    if len(long := samples.filter(spans, measured, last - first >= pl.duration(days=1))["sample"]):
        log.warning(
            f"The images of {listing(long)} are from more than one {by}, but share one volume or "
            f"area, so they count in the {by} of the first. Use `predict --sample` to part them."
        )
    samples = samples.with_columns(
        period=_NO_PERIOD, length=pl.when(spans, ~measured).then(pl.lit(length))
    )
    if (heaps := samples.drop_nulls("length")).is_empty():
        return samples
    parts = _sizes(results, period_of(heaps)).select(
        "sample", "period", *_SIZES, time="first_image"
    )
    cut = heaps.drop("period", "time", *_SIZES).join(parts, "sample")
    both = pl.concat([samples.filter(pl.col("length").is_null()), cut], how="diagonal_relaxed")
    return both.sort("time", "sample", nulls_last=True)


def period_of(samples: pl.DataFrame) -> pl.Expr:
    """An individual's `period` in these rows of `in_units`, from its `sample` and `time`."""
    if (heaps := samples.drop_nulls("length")).is_empty():
        return _NO_PERIOD
    inside = pl.col("sample").is_in(heaps["sample"].unique().implode())
    return pl.when(inside).then(pl.col("time").dt.truncate(heaps["length"][0]))


def add_up(samples: pl.DataFrame) -> pl.DataFrame:
    """One row for each `unit`, with its `samples`, and a `note` on whatever needs care."""

    def shared(name: str) -> pl.Expr:
        return pl.when(pl.col(name).n_unique() == 1).then(pl.col(name).first())

    def near(name: str) -> pl.Expr:
        values = pl.col(name)
        together = (values.null_count() == 0) & (values.max() - values.min() <= 2 * NEAR_DEGREES)
        return pl.when(together).then(values.first())

    def whole(name: str) -> pl.Expr:
        return pl.when(pl.col(name).null_count() == 0).then(pl.col(name).sum())

    owner = pl.when(pl.col("sample") != pl.col("unit")).then("sample")
    note = pl.concat_str(owner, "note", separator=": ", ignore_nulls=True)
    fractions = pl.col("fractions").explode()
    units = samples.group_by("unit", maintain_order=True).agg(
        pl.col("time").min(),
        pl.col(_SIZES).sum(),
        *map(shared, ("site", "series")),
        *map(near, ("latitude", "longitude")),
        pl.col("depth_min_m").min(),
        pl.col("depth_max_m").max(),
        *map(whole, ("volume_ml", "area_m2")),
        pl.col("volume_source").drop_nulls().unique(maintain_order=True).str.join("; "),
        samples=pl.col("sample").unique(maintain_order=True),
        found_nothing=IS_ZERO.all(),
        scant=pl.col("scant").all(),
        fraction_unknown=pl.col("fraction_unknown").any(),
        noted=(~pl.col("note").is_in([EMPTY_FOLDER, EMPTY_FRAMES])).any(),
        fraction=pl.when(fractions.n_unique() == 1).then(fractions.first()),
        least_fraction=fractions.min(),
        note=note.filter(pl.col("note").is_not_null()).str.join("; "),
    )
    unreadable = pl.col("unreadable")
    notes = (
        pl.col("note").replace("", None),
        pl.when(unreadable > 0).then(pl.format("unreadable images, not counted: {}", unreadable)),
    )
    return units.with_columns(
        pl.col("volume_source").replace("", None),
        note=pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None),
    )


def with_drift(units: pl.DataFrame, drift: pl.DataFrame) -> pl.DataFrame:
    """Add `familiar`, `drift` and `advice`, and a note where the drift is far."""
    units = units.join(drift, "unit", "left", maintain_order="left")
    strange = (100 * (1 - pl.col("familiar"))).round().cast(pl.Int32)
    note = pl.when(advice=RETRAIN).then(
        pl.format("the images have drifted far, and {}% look unlike any training image", strange)
    )
    notes = pl.concat_str("note", note, separator="; ", ignore_nulls=True)
    return units.with_columns(note=notes.replace("", None))
