"""Plots of a detector's background."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from taxasieve.evaluation.figures import BLUE, COLOURS, GREY, MARKERS, named_axes, plot, short

_CLASSES_SHOWN = 30


@plot
def class_mix(everything: np.ndarray, subsets: Mapping[str, np.ndarray]) -> Figure:
    """Each class's share of the background and of each subset. All are arrays of labels."""
    names, sizes = np.unique(everything, return_counts=True)
    shares = {
        title: np.bincount(names.searchsorted(labels), minlength=len(names)) / len(labels)
        for title, labels in subsets.items()
    }
    whole = sizes / sizes.sum()
    shown = np.argsort(-np.max([whole, *shares.values()], axis=0), kind="stable")[:_CLASSES_SHOWN]
    shown = shown[np.argsort(-whole[shown], kind="stable")]
    figure, axes = named_axes(names[shown].tolist())
    places = np.arange(len(shown))
    axes.barh(places, whole[shown], 0.7, color=GREY, alpha=0.35, label="All background")
    for (title, share), marker, colour in zip(shares.items(), MARKERS, COLOURS, strict=False):
        axes.plot(share[shown], places, marker, color=colour, ms=4, label=title, clip_on=False)
    axes.set(xlabel="Share of the set", xlim=(0, None))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    figure.legend(loc="upper right", ncols=2, handletextpad=0.4)
    return figure


@plot
def weights_by_day(daily: pl.DataFrame) -> Figure:
    """One panel for each `label`, from its `day`, `mean` and `spread`."""
    panels = daily.partition_by("label")
    figure = Figure((7.5, 0.6 + 1.4 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, rows in zip(grid, panels, strict=True):
        mean, spread = rows["mean"].to_numpy(), rows["spread"].to_numpy()
        reach = np.minimum(spread, mean), spread
        axes.errorbar(rows["day"], mean, reach, fmt="o", ms=3, lw=0.8, color=BLUE)
        axes.set_title(short(rows["label"][0]), loc="left", fontsize=9)
        axes.set(ylim=(0, 1.1 * (mean + spread).max() or 1), ylabel="Weight")
        axes.grid()
    locator = AutoDateLocator(minticks=2)
    grid[-1].xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    return figure
