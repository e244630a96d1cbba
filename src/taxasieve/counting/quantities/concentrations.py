"""From tallies to concentrations, cells, carbon and alerts."""

import numpy as np
import polars as pl

from taxasieve.counting.estimators.checked import AUDIT
from taxasieve.counting.estimators.interval import Interval, with_counting_error
from taxasieve.counting.quantities import levels
from taxasieve.counting.quantities.biomass import SUMMED, in_water
from taxasieve.counting.quantities.masses import HAS_EQUATION

SIDES = ("", "_low", "_high")
_WITH_ASIDE = (*SIDES, levels.AS_NAMED)
# Each is a concentration, times a column of the taxon table, times a change of unit.
CONVERSIONS = {
    "cells_per_l": ("per_ml", "cells_per_image", 1e3),
    "carbon_ug_per_l": ("per_ml", "carbon_pg", 1e-3),
    "carbon_mg_per_m2": ("per_m2", "carbon_pg", 1e-9),
}
_LARGER_VOLUMES = {"per_l": 1e3, "per_m3": 1e6}
# Each is from the columns of `with_biomass`, over a volume or an area, times a change of unit.
_FROM_SIZES = {
    "biovolume_um3_per_ml": ("biovolume", "volume_ml", 1.0),
    "biovolume_mm3_per_m2": ("biovolume", "area_m2", 1e-9),
    "carbon_ug_per_l": ("carbon", "volume_ml", 1e-3),
    "carbon_mg_per_m2": ("carbon", "area_m2", 1e-9),
    "dry_mass_mg_per_m2": ("dry", "area_m2", 1e-9),
    "dry_mass_mg_per_m3": ("dry", "volume_ml", 1e-3),
}
# Of what was imaged, scaled up by its fraction. These leave out the chance of what was caught.
_IN_THE_SAMPLE = {
    "biovolume_um3": ("biovolume", 1.0),
    "dry_mass_mg": ("dry", 1e-9),
    "carbon_mg": ("carbon", 1e-9),
}
BIOVOLUMES = ("biovolume_um3", *list(_FROM_SIZES)[:2])
MASSES = ("dry_mass_mg", *list(_FROM_SIZES)[-2:], "carbon_mg")
WHOLE = "whole_sample"
QUANTITIES = ("per_ml", *_LARGER_VOLUMES, "per_m2", *CONVERSIONS, *BIOVOLUMES, *MASSES, WHOLE)
_STATES = pl.Enum(levels.STATES[::-1])
_DIVISORS = {"per_ml": "volume_ml", "per_m2": "area_m2"}


def concentrations(tallies: pl.DataFrame, units: pl.DataFrame, facts: pl.DataFrame) -> pl.DataFrame:
    """The rows that are shown, with their unit's and taxon's facts, `QUANTITIES` and `alert`.

    `concern` is the part of the `note` that asks for care, and `sample_note` that about the unit.
    """
    table = tallies.join(units.drop("samples"), "unit", maintain_order="left")
    table = table.join(facts, ["label", "grouped"], maintain_order="left")
    table = table.with_columns(explanation=pl.when(~pl.col("found_nothing")).then("explanation"))
    heaviest = 1 / table["least_fraction"]
    total = Interval(*(table[f"total_{n}"].to_numpy() for n in ("estimate", "low", "high")))
    usual = table["weight"].fill_null(heaviest)
    water = with_counting_error(total, usual.to_numpy(), heaviest.to_numpy())
    room = room_for_unread()
    estimate, low, high = (pl.lit(pl.Series(x)) for x in (water.estimate, water.low, water.high))
    limits = estimate.round(2), low, high * room, estimate.round(2) + pl.col("total_aside")
    table = table.with_columns(
        pl.when(room.is_finite()).then(values / pl.col(divisor)).fill_nan(None).alias(name + side)
        for name, divisor in _DIVISORS.items()
        for side, values in zip(_WITH_ASIDE, limits, strict=True)
    )
    table = table.with_columns(
        (pl.col(base + side) * pl.col(factor) * scale).alias(name + side)
        for name, (base, factor, scale) in CONVERSIONS.items()
        for side in _WITH_ASIDE
    )
    table = table.with_columns(
        (pl.col("per_ml" + side) * scale).alias(name + side)
        for name, scale in _LARGER_VOLUMES.items()
        for side in _WITH_ASIDE
    )
    table = _with_sizes(table.with_columns(_whole_sample(total, water, usual.to_numpy())))
    if facts["grouped"].any():
        table = _groups_only(table)
    table = table.with_columns(
        pl.col("estimate", "low", "high").round(2),
        pl.col(name + side for name in QUANTITIES for side in SIDES).round_sig_figs(6),
        pl.col("volume_ml", "area_m2").round_sig_figs(9),
    ).with_columns(alert=levels.state())
    scant = pl.when("scant", alert=levels.UNKNOWN).then(pl.lit("too little water to tell"))
    return table.with_columns(
        sample_note="note",
        concern=pl.concat_str(
            "note",
            pl.when(pl.col("method") != AUDIT).then("remark"),
            separator="; ",
            ignore_nulls=True,
        ).replace("", None),
        note=pl.concat_str(
            "note", scant, "remark", "explanation", separator="; ", ignore_nulls=True
        ).replace("", None),
    )


def with_members_alerts(rows: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Give each group the gravest alert of its own and of its `members`, and name those in a note.

    Both are from `concentrations`. A member's `group` is the label of its row. A group's own
    alert stays in `own_alert`.
    """
    alert = pl.col("alert")
    said = pl.format("alert for {}: {} its level", "label", alert)
    said = (
        pl.when(alert == levels.UNKNOWN)
        .then(pl.format("alert for {}: unknown", "label"))
        .otherwise(said)
    )
    gravest = members.group_by("unit", "group").agg(
        their_alert=alert.cast(_STATES).max(),
        their_note=said.filter(alert != levels.BELOW).str.join("; "),
    )
    rows = rows.join(gravest, ["unit", "group"], "left", maintain_order="left")
    theirs, note = pl.col("their_alert"), pl.col("their_note").replace("", None)
    graver = alert.is_null() | (theirs > alert.cast(_STATES))
    return rows.with_columns(
        own_alert=alert,
        alert=pl.when(graver).then(theirs.cast(pl.String)).otherwise(alert),
        note=pl.concat_str("note", note, separator="; ", ignore_nulls=True).replace("", None),
    ).drop("their_alert", "their_note")


def room_for_unread() -> pl.Expr:
    """Unreadable individuals are not guessed at, but an upper limit leaves room for them."""
    size, lost = pl.col("size"), pl.col("lost")
    return pl.when(lost == 0).then(1).otherwise((size + lost) / size)


def _whole_sample(total: Interval, water: Interval, weights: np.ndarray) -> list[pl.Expr]:
    """The chance of what was caught applies only to the part of the sample that was not imaged."""
    middle, unseen = total.estimate, 1 - 1 / weights
    below, above = (
        np.sqrt((1 - unseen) * (own - middle) ** 2 + unseen * (caught - middle) ** 2)
        for own, caught in ((total.low, water.low), (total.high, water.high))
    )
    estimate, low, high = (pl.lit(pl.Series(x)) for x in (middle, middle - below, middle + above))
    limits = estimate.round(2), low.clip("low").round(), (high * room_for_unread()).round()
    known = levels.EXAMINED & ~pl.col("fraction_unknown")
    return [
        pl.when(known).then(values).fill_nan(None).alias(WHOLE + side)
        for side, values in zip(SIDES, limits, strict=True)
    ]


def _with_sizes(table: pl.DataFrame) -> pl.DataFrame:
    """Add `BIOVOLUMES` and `MASSES`, and carbon where it follows from sizes."""
    if "biovolume_estimate" not in table:
        none = pl.lit(None, pl.Float64)
        return table.with_columns(
            none.alias(name + side) for name in (*BIOVOLUMES, *MASSES) for side in SIDES
        )
    # Water without individuals has no biomass, and nothing says how large the next would be.
    clear = pl.when(pl.col("size") + pl.col("lost") == 0).then(0.0)
    clear_of = {name: pl.when(HAS_EQUATION.get(name, True)).then(clear) for name in SUMMED}
    water = {name: in_water(table, f"{name}_") for name in SUMMED}
    columns = [
        pl.coalesce(pl.col(f"{sums}_{limit}") * scale, clear_of[sums]).alias(name + side)
        for name, (sums, scale) in _IN_THE_SAMPLE.items()
        for limit, side in zip(("estimate", "low", "high"), SIDES, strict=True)
    ]
    for name, (sums, divisor, scale) in _FROM_SIZES.items():
        estimate, low, high = map(pl.lit, water[sums])
        limits = (
            estimate.fill_null(clear_of[sums]),
            low.fill_null(clear_of[sums]),
            high * room_for_unread(),
        )
        for side, values in zip(SIDES, limits, strict=True):
            fixed = [name + side] if name in CONVERSIONS else []
            columns.append(pl.coalesce(*fixed, values * scale / pl.col(divisor)).alias(name + side))
    return table.with_columns(columns)


def _groups_only(table: pl.DataFrame) -> pl.DataFrame:
    """Where members have different factors, their values and limits are added up."""
    columns = [name + side for name in CONVERSIONS for side in _WITH_ASIDE]
    columns += [name + side for name in MASSES for side in SIDES]
    sums = (
        table.filter(~pl.col("grouped"))
        .group_by("unit", "group")
        .agg(pl.when(pl.col(c).null_count() == 0).then(pl.col(c).sum()) for c in columns)
    )
    groups = table.filter("grouped").join(sums, ["unit", "group"], maintain_order="left")
    return groups.with_columns(pl.coalesce(c, f"{c}_right") for c in columns).drop("^.*_right$")
