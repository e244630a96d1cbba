"""A taxon's estimates with their 95% band, and the images' drift: over time, or by sample."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from taxasieve.counting.estimators.checked import AUDIT
from taxasieve.counting.evidence import REVIEWED
from taxasieve.counting.quantities.levels import CERTAINLY, POSSIBLY, PROBABLY, UNKNOWN
from taxasieve.evaluation.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    RED,
    SKY,
    plain_axes,
    plot,
    short,
)
from taxasieve.prediction.drift import AUDIT as DUE
from taxasieve.prediction.drift import FINE, NOVEL, RETRAIN


class Mark(NamedTuple):
    """How a state is drawn. `glyph` is the same shape as text, for a legend."""

    colour: str
    marker: str
    filled: bool
    glyph: str


MARKS = {
    CERTAINLY: Mark(RED, "^", True, "\u25b2"),
    PROBABLY: Mark(ORANGE, "D", True, "\u25c6"),
    POSSIBLY: Mark(ORANGE, "D", False, "\u25c7"),
    UNKNOWN: Mark(GREY, "s", False, "\u25a1"),
}
# Red and orange are kept for alerts.
_SITE_COLOURS = (BLUE, GREEN, PINK, SKY, INK)
_ADVICE = {
    FINE: (BLUE, "o", "fine"),
    DUE: (ORANGE, "D", "time to audit"),
    RETRAIN: (RED, "^", "time to retrain"),
}
_MOST_DOTS, _MOST_NAMES, _MOST_VECTORS = 120, 30, 1500
# A pause this many times longer than the usual one is drawn as a gap.
GAP = 5


@plot
def series(rows: pl.DataFrame, unit: str, level: float | None, timed: bool) -> Figure:
    """`rows` are one taxon's from `concentrations`, with `value`, `lower`, `upper`, `flagged`."""
    figure, axes = plain_axes(5.8, 2.9 if timed else 3.4)
    top = top_of(rows, level)
    # Only a scant sample can lie beyond the top. It is marked there, and left out of the line.
    beyond = pl.col("value") > top
    rows = _placed(rows, timed).with_columns(
        y=pl.col("value").clip(upper_bound=top),
        alert=pl.coalesce("alert", pl.when(beyond).then(pl.lit(UNKNOWN))),
    )
    sites = rows.filter(~beyond).partition_by("series")
    for site, colour in zip(sites, cycle(_SITE_COLOURS)):
        name = site["series"][0] if 1 < len(sites) <= len(_SITE_COLOURS) else None
        _draw(axes, site, colour, short(name, 18) if name else None, timed)
    if "model" in rows:
        changes = rows.filter(pl.col("model") != pl.col("model").shift().over("series"))
        for number, first in enumerate(changes["x"].head(20)):
            axes.axvline(first, color=GREY, linestyle=":", label=None if number else "new model")
    dense = rows.height > _MOST_VECTORS
    mark_states(axes, rows, level, 20 if rows.height <= _MOST_DOTS else 6)
    if (checked := rows.filter(pl.col("method").is_in([AUDIT, REVIEWED]))).height:
        ring: dict[str, Any] = {"facecolors": "none", "edgecolors": INK, "linewidths": 0.8}
        axes.scatter(checked["x"], checked["y"], 34, label="audited", clip_on=False, **ring)
    if (flagged := rows.filter("flagged")).height:
        place: dict[str, Any] = {
            "transform": axes.get_xaxis_transform(),
            "clip_on": False,
            "rasterized": dense,
        }
        axes.plot(
            flagged["x"], np.ones(flagged.height), "x", color=INK, ms=4, label="see note", **place
        )
    _label_places(axes, rows, timed)
    axes.set(ylabel=unit, ylim=(0, top))
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=4, columnspacing=1, handletextpad=0.3)
    return figure


def top_of(rows: pl.DataFrame, level: float | None) -> float:
    """Where a plot ends: above the level, every `value` and nearly every `upper` limit.

    A `scant` sample has no say. One image in a few drops would flatten all the others.
    """
    usual = rows.filter(~pl.col("scant")).drop_nulls("value")
    usual = usual if usual.height else rows
    value, upper = pl.col("value"), pl.col("upper")
    reach = pl.max_horizontal(2 * value.max(), 1.5 * upper.quantile(0.9, "lower"))
    highest = pl.max_horizontal(value.max(), upper.max().clip(upper_bound=reach))
    return 1.1 * max(usual.select(highest).item() or 0, level or 0) or 1


def mark_states(axes: Axes, rows: pl.DataFrame, level: float | None, size: float) -> None:
    """Draw the level, and a mark at `x`, `y` for each sample's `alert`, the gravest on top."""
    if level is not None:
        axes.axhline(level, color=RED, linestyle="--", linewidth=1, label="alert level")
    for place, (name, mark) in enumerate(MARKS.items()):
        if (marked := rows.filter(alert=name)).height:
            axes.scatter(
                marked["x"].to_numpy(),
                marked["y"].to_numpy(),
                size,
                marker=mark.marker,
                facecolors=mark.colour if mark.filled else "white",
                edgecolors=mark.colour,
                linewidths=0.9,
                label=name,
                zorder=4 - place / 10,
                clip_on=False,
                rasterized=rows.height > _MOST_VECTORS,
            )


def label_times(axes: Axes, most: int = 8) -> None:
    """For an x axis of `date2num` values. It gets up to about `most` labels."""
    locator = AutoDateLocator(minticks=3, maxticks=most)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


@plot
def familiarity(units: pl.DataFrame, timed: bool) -> Figure:
    """Each unit's `familiar` share and its `drift`, coloured by the `advice`."""
    figure = Figure((11.6, 2.6 if timed else 3.2), layout="constrained")
    units, (left, right) = _placed(units, timed), figure.subplots(1, 2)
    for axes, column in ((left, "familiar"), (right, "drift")):
        for advice, (colour, marker, name) in _ADVICE.items():
            if (own := units.filter(advice=advice)).height:
                label, dense = name if axes is left else None, units.height > _MOST_VECTORS
                axes.plot(
                    own["x"],
                    own[column],
                    marker,
                    color=colour,
                    ms=4,
                    label=label,
                    clip_on=False,
                    rasterized=dense,
                )
        axes.grid()
        _label_places(axes, units, timed)
    left.axhline(NOVEL, color=GREY, linestyle="--", linewidth=1, label="as in training")
    left.set(ylabel="familiar images", ylim=(0, 1))
    left.yaxis.set_major_formatter(PercentFormatter(1))
    right.set(ylabel="drift (standard deviations)", ylim=(0, max(0.8, right.get_ylim()[1])))
    figure.legend(loc="outside upper center", ncols=4)
    return figure


@plot
def size_spectrum(rows: pl.DataFrame) -> Figure:
    """From `size_tables.spectrum`. A few samples get their bands; of many, a spread is drawn."""
    figure, axes = plain_axes(8.5, 4)
    samples = rows.partition_by("sample")
    few = len(samples) <= len(_SITE_COLOURS)
    for own, colour in zip(samples[:: -(-len(samples) // _MOST_DOTS)], cycle(_SITE_COLOURS)):
        x, value, low, high = own.select("diameter_um", "^nbss_per_m3.*$").to_numpy().T
        if few:
            axes.plot(x, value, "o-", color=colour, ms=3, lw=1, label=short(own["sample"][0], 26))
            axes.fill_between(x, np.maximum(low, value / 100), high, color=colour, alpha=0.15, lw=0)
        else:
            axes.plot(x, value, color=BLUE, alpha=0.25, lw=0.7)
    if not few:
        mean = rows.group_by("diameter_um").agg(pl.col("nbss_per_m3").sum() / len(samples))
        axes.plot(*mean.sort("diameter_um").to_numpy().T, "o-", color=INK, ms=3, label="mean")
    axes.set(xscale="log", yscale="log", xlabel="diameter of a sphere of equal volume (\u00b5m)")
    axes.set_ylabel("normalised biovolume (per m\u00b3)")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter("{x:.0e}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _placed(rows: pl.DataFrame, timed: bool) -> pl.DataFrame:
    places = date2num(rows["time"].to_numpy()) if timed else np.arange(rows.height)
    return rows.with_columns(x=pl.Series(places)).sort("x")


def _label_places(axes: Axes, rows: pl.DataFrame, timed: bool) -> None:
    places = rows["x"].to_numpy()
    if timed:
        label_times(axes)
        if rows["x"].n_unique() == 1:
            axes.set_xlim(places[0] - 2, places[0] + 2)
    elif rows.height <= _MOST_NAMES:
        axes.set_xticks(places, [short(name, 16) for name in rows["unit"]], rotation=60, ha="right")
    else:
        axes.set(xticks=[], xlabel="samples, in the table's order")


def _draw(axes: Axes, rows: pl.DataFrame, colour: str, name: str | None, joined: bool) -> None:
    points = rows.select("x", "value", "lower", "upper").to_numpy()
    steps = np.diff(points[:, 0])
    joined = joined and len(steps) > 0
    breaks = steps > GAP * np.median(steps) if joined else np.ones(len(steps), bool)
    style: dict[str, Any] = {"color": colour, "rasterized": rows.height > _MOST_VECTORS}
    if joined:
        x, value, low, high = np.insert(points, np.flatnonzero(breaks) + 1, np.nan, axis=0).T
        axes.fill_between(x, low, high, alpha=0.2, linewidth=0, **style)
        axes.plot(x, value, linewidth=1.1, **style)
    alone = np.r_[True, breaks] & np.r_[breaks, True]
    x, _, low, high = points[alone].T
    axes.vlines(x, low, high, alpha=0.45, linewidth=1.5, **style)
    x, value, _, _ = points[alone | (rows.height <= _MOST_DOTS)].T
    axes.plot(x, value, "o", markersize=3, label=name, clip_on=False, **style)
