"""One taxon's estimates with their 95% band: over time, or sample by sample."""

from itertools import cycle
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from taxasieve.evaluation.figures import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    PINK,
    RED,
    SKY,
    plain_axes,
    plot,
    short,
)

# Red and orange are kept for alerts.
_SITE_COLOURS = (BLUE, GREEN, PINK, SKY, INK)
_MARKS = {"certainly above": (RED, "^"), "possibly above": (ORANGE, "D")}
_MOST_DOTS, _MOST_NAMES, _MOST_VECTORS = 120, 30, 1500
# A pause this many times longer than the usual one is drawn as a gap.
_GAP = 5


@plot
def series(rows: pl.DataFrame, unit: str, level: float | None, timed: bool) -> Figure:
    """`rows` has `unit`, `time`, `site`, `value`, `lower`, `upper`, `alert` and `flagged`."""
    figure, axes = plain_axes(5.8, 2.9 if timed else 3.4)
    places = date2num(rows["time"].to_numpy()) if timed else np.arange(rows.height)
    rows = rows.with_columns(x=pl.Series(places)).sort("x")
    sites = rows.partition_by("site")
    for site, colour in zip(sites, cycle(_SITE_COLOURS)):
        name = site["site"][0] if 1 < len(sites) <= len(_SITE_COLOURS) else None
        _draw(axes, site, colour, short(name, 18) if name else None, timed)
    dense = rows.height > _MOST_VECTORS
    if level is not None:
        axes.axhline(level, color=RED, linestyle="--", linewidth=1, label="alert level")
    for state, (colour, marker) in _MARKS.items():
        if (marked := rows.filter(alert=state)).height:
            size = 20 if rows.height <= _MOST_DOTS else 6
            style: dict[str, Any] = {
                "color": colour,
                "marker": marker,
                "zorder": 4,
                "rasterized": dense,
            }
            axes.scatter(marked["x"], marked["value"], size, label=state, clip_on=False, **style)
    if (flagged := rows.filter("flagged")).height:
        place: dict[str, Any] = {
            "transform": axes.get_xaxis_transform(),
            "clip_on": False,
            "rasterized": dense,
        }
        axes.plot(
            flagged["x"], np.ones(flagged.height), "x", color=INK, ms=4, label="see note", **place
        )
    if timed:
        locator = AutoDateLocator(minticks=3, maxticks=8)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        if rows["x"].n_unique() == 1:
            axes.set_xlim(places[0] - 2, places[0] + 2)
    elif rows.height <= _MOST_NAMES:
        axes.set_xticks(places, [short(name, 16) for name in rows["unit"]], rotation=60, ha="right")
    else:
        axes.set(xticks=[], xlabel="samples, in the table's order")
    axes.set(ylabel=unit, ylim=(0, None))
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=4, columnspacing=1, handletextpad=0.3)
    return figure


def _draw(axes: Axes, rows: pl.DataFrame, colour: str, name: str | None, joined: bool) -> None:
    points = rows.select("x", "value", "lower", "upper").to_numpy()
    steps = np.diff(points[:, 0])
    joined = joined and len(steps) > 0
    breaks = steps > _GAP * np.median(steps) if joined else np.ones(len(steps), bool)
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
