"""What is known about each sample, and about the days and audited pools that they add up to."""

from collections import Counter
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.results import Results, read_part_unlike
from taxasieve.formats.count_tables import EVERY, SAMPLE_FACTS, defaults, read_samples
from taxasieve.prediction.appearance import describe_unlike

# By construction, 5% of the validation images are more novel than this.
_NOVEL = 0.95
_MANY_NOVEL, _FEWEST_NOVEL = 0.3, 5
_PLACE = ("site", "latitude", "longitude", "depth_m")


def describe_samples(results: Results, table: Path | None) -> pl.DataFrame:
    """One row a sample, with `SAMPLE_FACTS`, `volume_source`, `note` and the sizes in `_sizes`.

    A sample's own row in the table comes first, then the instrument's files, then the row `*`.
    `fraction` is null where each item has its own, and `fractions` lists those that occur.
    """
    known = results.samples.with_columns(pl.col("sample").fill_null(""))
    known = known.join(_sizes(results), "sample", "full", coalesce=True)
    if known.is_empty():
        raise TaxasieveError(f"{results.folder} holds no samples, so there is nothing to count.")
    given = read_samples(table, known["sample"].to_list()) if table else SAMPLE_FACTS.to_frame()
    own = given.select("sample", pl.exclude("sample").name.prefix("own_"))
    facts = known.join(own, "sample", "left")
    split = pl.col("fractions").list.len().fill_null(0) > 0
    if table:
        _warn_of_gaps(facts, given, split, table)
    facts = facts.with_columns(
        pl.col("size", "lost", "unreadable", "novel").fill_null(0),
        time=pl.coalesce("own_time", "time", "first_image", defaults(given, "time")),
        volume_ml=pl.coalesce("own_volume_ml", "volume_ml", defaults(given, "volume_ml")),
        volume_source=pl.when(pl.col("own_volume_ml").is_null()).then("volume_source"),
        fraction=pl.coalesce(
            "own_fraction", pl.when(~split).then(defaults(given, "fraction").fill_null(1.0))
        ),
        **{n: pl.coalesce(f"own_{n}", defaults(given, n)) for n in ("area_m2", *_PLACE)},
    )
    typed = pl.when(pl.col("volume_ml").is_not_null()).then(pl.lit("sample table"))
    facts = facts.with_columns(
        pl.col("volume_source").fill_null(typed),
        fractions=pl.when(pl.col("fraction").is_null())
        .then("fractions")
        .otherwise(pl.concat_list("fraction")),
    )
    return facts.drop("^own_.*$", "first_image").sort("time", "sample", nulls_last=True)


def _sizes(results: Results) -> pl.DataFrame:
    """Individuals read (`size`), unread (`lost`) and unfamiliar (`novel`); `unreadable` images."""
    first, failed = pl.col("view") == 0, pl.col("error").is_not_null()
    rows = results.scan().with_columns(pl.col("sample").fill_null(""))
    groups = rows.group_by("sample", "specimen").agg(
        pl.col("time").min(),
        read=(first & ~failed).sum(),
        unread=(first & failed).sum(),
        novel=(first & (pl.col("novelty") > _NOVEL)).sum(),
        unreadable=failed.sum(),
    )
    single, read = pl.col("specimen").is_null(), pl.col("read")
    sizes = groups.group_by("sample").agg(
        pl.col("unreadable").sum(),
        first_image=pl.col("time").min(),
        size=pl.when(single).then(read).otherwise(read > 0).sum(),
        lost=pl.when(single).then("unread").otherwise(read == 0).sum(),
        novel=pl.when(single).then("novel").otherwise(pl.col("novel") > read / 2).sum(),
    )
    shares = rows.select("sample", "fraction").drop_nulls().unique().group_by("sample")
    shares_of = shares.agg(fractions="fraction")
    return sizes.join(shares_of, "sample", "left").collect(engine="streaming")


def _warn_of_gaps(facts: pl.DataFrame, given: pl.DataFrame, split: pl.Expr, table: Path) -> None:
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


def appearance_warning(results: Results) -> str | None:
    """What `predict` said if the images differ grossly, since counts are often read without it."""
    unlike: Counter[str] = Counter()
    for part in results.parts:
        unlike.update(read_part_unlike(part))
    images = results.scan().select(pl.col("error").null_count()).collect().item()
    return describe_unlike(unlike, images) if images else None


def by_day(samples: pl.DataFrame) -> pl.DataFrame:
    """Add `unit`: the UTC day, after the site if there is one.

    A sample stays on its own if it has no time, or lacks a volume or area that the others have.
    """
    day = pl.concat_str("site", pl.col("time").dt.date(), separator=" ", ignore_nulls=True)
    samples = samples.with_columns(unit=pl.when(pl.col("time").is_not_null()).then(day))
    if samples["unit"].null_count() == samples.height:
        raise TaxasieveError(
            "--by day needs times, and no sample has one. Give them in a --samples table."
        )
    measured = [pl.col(name).is_not_null() for name in ("volume_ml", "area_m2")]
    odd = pl.any_horizontal(~each & each.any().over("unit") for each in measured)
    samples = samples.with_columns(unit=pl.when(~odd).then("unit"))
    if len(alone := samples.filter(pl.col("unit").is_null())["sample"]):
        log.warning(
            f"Not added to a day, for lack of a time, a volume or an area: {listing(alone)}. "
            "They keep rows of their own."
        )
    own_name = pl.when(pl.col("sample").is_in(pl.col("unit").implode())).then(
        pl.col("sample") + " (sample)"
    )
    return samples.with_columns(
        time=pl.when(pl.col("unit").is_null())
        .then("time")
        .otherwise(pl.col("time").dt.truncate("1d")),
        unit=pl.coalesce("unit", own_name, "sample"),
    )


def add_up(samples: pl.DataFrame) -> pl.DataFrame:
    """One row for each `unit`, with its `samples`, and a `note` on whatever needs care."""

    def shared(name: str) -> pl.Expr:
        return pl.when(pl.col(name).n_unique() == 1).then(pl.col(name).first())

    def whole(name: str) -> pl.Expr:
        return pl.when(pl.col(name).null_count() == 0).then(pl.col(name).sum())

    owner = pl.when(pl.col("sample") != pl.col("unit")).then("sample")
    note = pl.concat_str(owner, "note", separator=": ", ignore_nulls=True)
    fractions = pl.col("fractions").explode()
    units = samples.group_by("unit", maintain_order=True).agg(
        pl.col("time").min(),
        pl.col("size", "lost", "unreadable", "novel").sum(),
        *map(shared, _PLACE),
        *map(whole, ("volume_ml", "area_m2")),
        pl.col("volume_source").drop_nulls().unique(maintain_order=True).str.join("; "),
        samples="sample",
        noted=pl.col("note").count() > 0,
        fraction=pl.when(fractions.n_unique() == 1).then(fractions.first()),
        least_fraction=fractions.min(),
        note=note.filter(pl.col("note").is_not_null()).str.join("; "),
    )
    size, novel, unreadable = pl.col("size"), pl.col("novel"), pl.col("unreadable")
    notes = (
        pl.col("note").replace("", None),
        pl.when(unreadable > 0).then(pl.format("unreadable images, not counted: {}", unreadable)),
        pl.when(pl.col("unfamiliar")).then(
            pl.format(
                "{}% look unlike the training images, so only an audit gives a reliable interval",
                (100 * novel / size).round().cast(pl.Int32, strict=False),
            )
        ),
    )
    return units.with_columns(
        unfamiliar=(novel >= _FEWEST_NOVEL) & (novel >= _MANY_NOVEL * size)
    ).with_columns(
        pl.col("volume_source").replace("", None),
        note=pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None),
    )
