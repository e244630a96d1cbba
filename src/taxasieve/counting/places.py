"""Keeps apart the samples of one period that are from different places, depths or instruments."""

import re

import numpy as np
import polars as pl

from taxasieve.core.errors import listing, log

# Samples are from one place within this many degrees (some 2 km), and from one depth within the
# larger of these metres and this share.
NEAR_DEGREES, _NEAR_METRES, _NEAR_SHARE = 0.02, 2.0, 0.1
_ONE_DEPTH = re.compile(r"^(.+)-\1 m$")


def qualifiers(samples: pl.DataFrame, by: str) -> pl.Series:
    """For each sample, what sets it apart from others of its `unit`; null if nothing does.

    The samples of one `site` are from one place, whatever their positions.
    """
    unnamed = pl.col("site").is_null()
    table = samples.with_columns(
        pl.when(unnamed).then(pl.col("station", "latitude", "longitude")),
        row=pl.int_range(pl.len()),
    )
    table = table.with_columns(
        place=_leaders(table, "latitude", "longitude", "{:.2f},{:.2f}", NEAR_DEGREES, 0),
        layer=_leaders(
            table, "depth_min_m", "depth_max_m", "{:g}-{:g} m", _NEAR_METRES, _NEAR_SHARE
        ),
    )
    table = table.with_columns(apart=pl.lit(None, pl.String))
    for mark in map(pl.col, ("instrument", "station", "place", "layer")):
        differs = mark.drop_nulls().n_unique().over("unit", "apart") > 1
        longer = pl.concat_str(
            "apart", pl.when(differs).then(mark), separator=" ", ignore_nulls=True
        )
        table = table.with_columns(apart=longer.replace("", None))
    parted = table.filter(pl.col("apart").is_not_null(), pl.col("unit").is_not_null())
    if parted.height:
        log.warning(
            f"Samples of one {by} come from different places, depths or instruments, and keep rows "
            f"of their own: {listing(parted['sample'], 4)}. To add them up, add --pool."
        )
    return table["apart"]


def _leaders(
    table: pl.DataFrame, first: str, second: str, form: str, near: float, share: float
) -> pl.Series:
    """Each row's pair of values as text: that of the first row of its unit that is near it."""
    names = np.full(table.height, None, object)
    known = table.drop_nulls(["unit", first, second])
    varied = known.filter(pl.struct(first, second).n_unique().over("unit") > 1)
    for unit in varied.partition_by("unit"):
        pairs, rows = unit[first, second].to_numpy(), unit["row"].to_numpy()
        while len(rows):
            close = (np.abs(pairs - pairs[0]) <= np.maximum(near, share * pairs[0])).all(1)
            names[rows[close]] = form.format(*pairs[0])
            pairs, rows = pairs[~close], rows[~close]
    return pl.Series([name and _ONE_DEPTH.sub(r"\1 m", name) for name in names], dtype=pl.String)
