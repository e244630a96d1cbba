"""Draws a reading at the width that the page asks for, and says where its links go.

The line and the band show every sample. Dots are only drawn as far apart as a click needs, and
each has an upright strip of the plot to itself.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from taxasieve.counting.outputs.plots import GAP, label_times, mark_states, top_of
from taxasieve.counting.outputs.tables import number
from taxasieve.counting.quantities.levels import ABOVE, UNKNOWN
from taxasieve.evaluation.figures import BLUE, GREY, shared_style, svg_of
from taxasieve.evaluation.pages import data_uri
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.reviewing.station_page.readings import Reading

# In the pixels of a web page, which has 96 to the inch.
_INCH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 96, 190, 62, 20, 8, 40
_INSET, _APART, _WIDEST_LINK, _LABEL = 6, 12, 60, 62
# With room for fewer labels than this, some periods would get only two.
_LABELS = 7
_DAY = 86_400


def drawn(reading: Reading, width: int) -> Json:
    """The reading's rows also need `here` and `new_model`. The links' places are in pixels."""
    facts = {"title": reading.title, "unit": reading.unit, "taxon": reading.taxon}
    rows, top = reading.rows, top_of(reading.rows, reading.level)
    if not rows["value"].count():
        return facts | {"picture": None, "links": []}
    first, last = rows["moment"][0], rows["moment"][-1]
    if last - first < 1800:
        first, last = first - 1800, last + 1800
    per_second = (width - _LEFT - _RIGHT - 2 * _INSET) / (last - first)
    rows = rows.with_columns(
        x=pl.col("moment") / _DAY,
        y=pl.col("value").clip(0, top).fill_null(0),
        pixel=_LEFT + _INSET + (pl.col("moment") - first) * per_second,
        blind=pl.col("alert").eq_missing(UNKNOWN),
    )
    dots = _dots(rows, reading.dips)
    with shared_style():
        figure = Figure((width / _INCH, _HEIGHT / _INCH))
        size = 1 - (_LEFT + _RIGHT) / width, 1 - (_TOP + _BOTTOM) / _HEIGHT
        axes = figure.add_axes((_LEFT / width, _BOTTOM / _HEIGHT, *size))
        inset = _INSET / per_second
        axes.set(xlim=((first - inset) / _DAY, (last + inset) / _DAY), ylim=(0, top))
        _draw(axes, rows, top)
        axes.plot(*dots["x", "y"].to_numpy().T, "o", color=BLUE, markersize=3, clip_on=False)
        mark_states(axes, dots, reading.level, 22)
        label_times(axes, max((width - _LEFT) // _LABEL, _LABELS))
        axes.yaxis.set(major_locator=MaxNLocator(4), major_formatter=lambda y, _: _tick(y))
        axes.grid(axis="y")
        picture = data_uri(svg_of(figure), "svg+xml")
    if reading.taxon and not rows["upper"].count():
        facts["unit"] = f"{reading.unit}, with no upper limit"
    return facts | {"picture": picture, "links": _links(dots, reading.unit, width)}


def _tick(value: float) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else number(max(value, 0))


def _draw(axes: Axes, rows: pl.DataFrame, top: float) -> None:
    """Each column of pixels keeps its extremes, so a year costs no more to draw than a day."""
    column, step = pl.col("pixel").round(), pl.col("moment").diff()
    blind = rows.filter("blind").unique(column)
    axes.vlines(blind["x"].to_numpy(), 0, top, color=GREY, alpha=0.3, linewidth=2)
    changes = rows.filter("new_model").unique(column)
    axes.vlines(changes["x"].to_numpy(), 0, top, color=GREY, linestyle=":")
    usual = rows.select(step.median()).item() or 0
    paused = (step > GAP * usual) & (pl.col("pixel").diff() > 2)
    rows = rows.filter(~pl.col("blind")).with_columns(stretch=paused.fill_null(False).cum_sum())
    columns = rows.group_by("stretch", column, maintain_order=True).agg(
        pl.col("x").mean(),
        pl.col("lower").min(),
        pl.col("upper").max(),
        least=pl.col("value").min(),
        most=pl.col("value").max(),
    )
    breaks = np.flatnonzero(np.diff(columns["stretch"].to_numpy())) + 1
    points = columns["x", "lower", "upper", "least", "most"].to_numpy()
    x, lower, upper, least, most = np.insert(points, breaks, np.nan, axis=0).T
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.2, linewidth=1.5)
    axes.plot(x.repeat(2), np.c_[least, most].ravel(), color=BLUE, linewidth=0.9)


def _dots(rows: pl.DataFrame, dips: bool) -> pl.DataFrame:
    """Where samples crowd, the gravest state wins, and then the most extreme value."""
    rank = pl.col("alert").replace_strict(list(ABOVE), range(len(ABOVE)), default=len(ABOVE))
    ranked = rows.sort(
        rank,
        pl.col("blind") != dips,
        pl.col("value") * (1 if dips else -1),
        -pl.col("moment"),
        nulls_last=True,
    )
    ranked = ranked.unique(pl.col("pixel").round(), keep="first", maintain_order=True)
    pixels, kept = ranked["pixel"].to_numpy(), []
    free = np.ones(len(pixels), bool)
    while free.any():
        kept.append(best := int(free.argmax()))
        free &= np.abs(pixels - pixels[best]) >= _APART
    return ranked[kept].sort("pixel")


def _links(dots: pl.DataFrame, unit: str, width: int) -> list[Json]:
    pixels = dots["pixel"].to_numpy()
    edges = np.r_[0, (pixels[1:] + pixels[:-1]) / 2, width]
    lefts = np.maximum(edges[:-1], pixels - _WIDEST_LINK / 2)
    rights = np.minimum(edges[1:], pixels + _WIDEST_LINK / 2)
    return [
        {
            "sample": dot["sample"],
            "here": dot["here"],
            "text": _about(dot, unit),
            "left": float(left),
            "width": float(right - left),
        }
        for dot, left, right in zip(dots.to_dicts(), lefts, rights, strict=True)
    ]


def _about(dot: Json, unit: str) -> str:
    amount = "No reading" if dot["value"] is None else f"{number(dot['value'])} {unit}"
    if dot["upper"] is not None:
        amount += f" ({number(dot['lower'])} to {number(dot['upper'])})"
    cautions = {
        "Far too little water was analysed.": dot["scant"],
        "It is not drawn at its own time.": dot["moved"],
        "Its images are with an earlier model's results.": not dot["here"],
    }
    lines = [
        f"{dot['sample']}, {utc(dot['time'])}",
        amount + (f": {dot['alert']}" if dot["alert"] else ""),
    ]
    return "\n".join(lines + [text for text, holds in cautions.items() if holds])


def utc(seconds: float | None) -> str:
    if seconds is None:
        return "no time"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
