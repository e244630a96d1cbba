"""The plots of one classifier's scores."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Wedge
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from taxasieve.evaluation import figures
from taxasieve.evaluation.figures import BLUE, GREY, INK, ORANGE, SCORE_RANGE, Plot, plot, short
from taxasieve.evaluation.scores.assessment import CHECK, TOO_FEW, TRUST, Assessment
from taxasieve.evaluation.scores.curves import Curve
from taxasieve.store.taxonomy import Taxonomy

Rows = Mapping[str, Mapping[str, Any]]

_SCORES = {"precision": ("Precision", BLUE), "recall": ("Recall", ORANGE), "f1": ("F1", INK)}
_VERDICTS = {TRUST: (BLUE, "o"), CHECK: (figures.RED, "s"), TOO_FEW: (GREY, "^")}
_ORDERS = {
    "size": "Taxa, from the rarest to the commonest",
    "f1": "Taxa, from the lowest F1 to the highest",
    "importance": "Taxa, from the most important to the least",
}
_CURVE_POINTS = 150
# The taxonomy's rings, and the share of their radius that is empty.
_RADIUS_INCHES, _HOLE = 4.3, 0.12


def draw_all(
    assessment: Assessment, unit: str, trust_level: float, taxonomy: Taxonomy | None
) -> dict[str, Plot]:
    """Every plot that the assessment has the data for, by file name. `unit` is what was counted."""
    rows = assessment.metrics["per_class"]
    trained = any("training_images" in row for row in rows.values())
    sizes = {name: row["training_images" if trained else "support"] for name, row in rows.items()}
    measure = "Training images" if trained else f"Test {unit}"
    tested = {name: row for name, row in rows.items() if len(row["undefined"]) < 2}
    plots = {
        "class-sizes": class_sizes(sizes, rows, measure, unit if trained else None),
        "scores-ascending": scores_ascending(tested, trust_level),
        "size-against-score": size_against_score(sizes, tested, measure),
    }
    for order, curves in assessment.metrics["cumulative"].items():
        plots[f"cumulative-by-{order}"] = cumulative(curves, _ORDERS[order])
    if assessment.confusion is not None:
        plots["confusion-matrix"] = confusion_matrix(list(rows), assessment.confusion, taxonomy)
    if assessment.overall_curve:
        for name, roc in (("precision-recall-curves", False), ("roc-curves", True)):
            plots[name] = threshold_curves(assessment.curves, assessment.overall_curve, rows, roc)
    if taxonomy and any(taxonomy.lineages[name] for name, size in sizes.items() if size):
        plots["taxonomic-resolution"] = taxonomic_resolution(taxonomy, sizes)
    return plots


def _count_axis(axes: Axes, low: float, high: float) -> None:
    """A logarithmic x axis with plain numbers on it."""
    steps = (1,) if high / low > 500 else (1, 3) if high / low > 50 else (1, 2, 5)
    axes.set_xscale("log")
    axes.set_xticks([step * 10**power for power in range(10) for step in steps])
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    axes.set(xlim=(low, high))
    axes.minorticks_off()


@plot
def class_sizes(sizes: Mapping[str, int], rows: Rows, measure: str, unit: str | None) -> Figure:
    names = sorted(sizes, key=lambda name: -sizes[name])
    figure, axes = figures.named_axes(rows=names)
    places, values = np.arange(len(names)), np.maximum([sizes[name] for name in names], 0.7)
    axes.hlines(places, 0.7, values, color=figures.SKY, linewidth=6, label=measure)
    tested = [rows[name]["support"] or np.nan for name in names]
    if unit:
        axes.plot(tested, places, "o", color=INK, markersize=3, label=f"Test {unit}")
    _count_axis(axes, 0.7, 1.4 * np.nanmax([2, *values, *tested]))
    axes.set_xlabel("Number (log scale)")
    figures.legend_above(figure, axes)
    return figure


@plot
def scores_ascending(rows: Rows, trust_level: float) -> Figure:
    names = sorted(rows, key=lambda name: rows[name]["f1"])
    figure, axes = figures.named_axes(rows=names)
    places = np.arange(len(names))
    axes.hlines(places, *SCORE_RANGE, color=figures.PALE, linewidth=0.5, zorder=0)
    for (key, (title, colour)), style in zip(_SCORES.items(), ("o", "D", ".-"), strict=True):
        values = [np.nan if key in rows[name]["undefined"] else rows[name][key] for name in names]
        axes.plot(values, places, style, color=colour, markersize=3.5, linewidth=1, label=title)
    axes.axvline(trust_level, color=figures.RED, linestyle="--", linewidth=1, label="Review below")
    axes.set(xlim=SCORE_RANGE, xlabel="Score")
    figures.legend_above(figure, axes)
    return figure


@plot
def size_against_score(sizes: Mapping[str, int], rows: Rows, measure: str) -> Figure:
    figure, axes = figures.plain_axes(9, 4.8)
    points = {name: (max(sizes[name], 0.8), row["f1"]) for name, row in rows.items()}
    for verdict, (colour, marker) in _VERDICTS.items():
        if chosen := [points[name] for name in rows if rows[name]["verdict"] == verdict]:
            x, y = np.transpose(chosen)
            axes.scatter(x, y, 22, colour, marker=marker, label=verdict.capitalize())
    sizes_shown = [size for size, _ in points.values()]
    limits = min(sizes_shown) / 1.4, max(sizes_shown) * 2.5
    _count_axis(axes, *limits)
    axes.set(ylim=SCORE_RANGE, xlabel=f"{measure} (log scale)", ylabel="F1")
    _name_points(axes, points, limits)
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _name_points(
    axes: Axes, points: Mapping[str, tuple[float, float]], limits: tuple[float, float]
) -> None:
    """Name each point whose name would cover no other point or name, the lowest scores first."""
    x, y = np.transpose(list(points.values()))
    x = np.log(x / limits[0]) / np.log(limits[1] / limits[0])
    ends = x.copy()
    for place, name in sorted(enumerate(points), key=lambda pair: y[pair[0]]):
        text = short(name, 30)
        end = x[place] + 0.012 + 0.0068 * len(text)
        covered = (np.abs(y - y[place]) < 0.028) & (ends >= x[place]) & (x <= end)
        if covered.sum() == 1 and end < 1:
            ends[place] = end
            axes.annotate(
                text, points[name], (5, 0), textcoords="offset points", size=7, va="center"
            )


@plot
def cumulative(curves: Mapping[str, Any], order: str) -> Figure:
    figure, axes = figures.named_axes(columns=curves["labels"])
    for (key, (title, colour)), style in zip(_SCORES.items(), ("--", "-.", ".-"), strict=True):
        label = f"{title} (area {curves[f'auc_{key}']:.3f})"
        axes.plot(curves[key], style, color=colour, markersize=4, label=label)
    axes.set(ylim=SCORE_RANGE, ylabel="Score of the taxa so far")
    figure.supxlabel(order, size=9)
    figures.legend_above(figure, axes)
    return figure


@plot
def confusion_matrix(names: list[str], matrix: np.ndarray, taxonomy: Taxonomy | None) -> Figure:
    if taxonomy:
        # Relatives side by side, so that mistakes within a family show as a block.
        order = sorted(range(len(names)), key=lambda code: taxonomy.lineages[names[code]])
        names, matrix = [names[code] for code in order], matrix[np.ix_(order, order)]
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    figure, axes = figures.named_axes(names, names, right=1.1)
    cells = np.ma.masked_equal(shares, 0)
    image = axes.imshow(cells, "Blues", PowerNorm(0.5, 0, 1), aspect="auto", interpolation="none")
    if len(names) <= 20:
        for row, column in np.argwhere(shares >= 0.005):
            colour = "white" if shares[row, column] > 0.35 else INK
            text = f"{100 * shares[row, column]:.0f}"
            axes.text(column, row, text, color=colour, size=7.5, ha="center", va="center")
    elif len(names) <= figures.MAX_NAMES:
        lines = np.arange(4.5, len(names) - 1, 5)
        for draw in (axes.hlines, axes.vlines):
            draw(lines, -0.5, len(names) - 0.5, color=figures.PALE, linewidth=0.6)
    width, height = axes.get_position().size * figure.get_size_inches()
    bar = axes.inset_axes((1 + 0.15 / width, 1 - 3 / height, 0.14 / width, 3 / height))
    ticks, title = [0, 0.05, 0.25, 0.5, 1], "Share of the true taxon"
    figure.colorbar(image, bar, ticks=ticks, format=StrMethodFormatter("{x:.0%}"), label=title)
    axes.spines[:].set_visible(True)
    figure.supxlabel("Predicted taxon", size=10)
    figure.supylabel("True taxon", size=10, x=0.08 / figure.get_figwidth())
    return figure


@plot
def threshold_curves(curves: Mapping[str, Curve], overall: Curve, rows: Rows, roc: bool) -> Figure:
    """Every class in grey, and the weakest by name. Tiny classes are named last: they are noise."""
    figure, axes = figures.plain_axes(5.6, 5.8)
    areas = {name: _area(curve, roc) for name, curve in curves.items()}
    named = sorted(curves, key=lambda name: (rows[name]["support"] < 10, areas[name]))[:6]
    others = [_points(curve, roc) for name, curve in curves.items() if name not in named]
    if others:
        joined = np.hstack([np.c_[points, [np.nan] * 2] for points in others])
        axes.plot(*joined, color=GREY, linewidth=0.6, alpha=0.4, label="Other taxa")
    for name, colour in zip(named, figures.COLOURS, strict=False):
        # The space keeps a name that starts with an underscore in the legend.
        label = f" {short(name, 26)} ({areas[name]:.2f})"
        axes.plot(*_points(curves[name], roc), color=colour, linewidth=1.4, label=label)
    label = f"All taxa pooled ({_area(overall, roc):.2f})"
    axes.plot(*_points(overall, roc), color=INK, linewidth=2.2, label=label)
    titles = ("False positive rate", "Recall") if roc else ("Recall", "Precision")
    axes.set(xlim=SCORE_RANGE, ylim=SCORE_RANGE, xlabel=titles[0], ylabel=titles[1])
    figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    return figure


def _area(curve: Curve, roc: bool) -> float:
    if roc:
        return np.nan if curve.roc_auc is None else curve.roc_auc
    return curve.average_precision


def _points(curve: Curve, roc: bool) -> np.ndarray:
    """(2, points) of the curve as steps, thinned to what a plot can show."""
    kept = np.unique(np.linspace(0, len(curve.recall) - 1, _CURVE_POINTS).astype(int))
    recall = np.r_[0, curve.recall[kept].repeat(2)][:-1]
    if roc:
        return np.array(
            [np.r_[0, curve.false_positive_rate[kept].repeat(2), 1], np.r_[0, recall, 1]]
        )
    return np.array([recall, curve.precision[kept].repeat(2)])


@plot
def taxonomic_resolution(taxonomy: Taxonomy, sizes: Mapping[str, int]) -> Figure:
    """One ring a rank, from the root outwards. A slice's angle is its share of the data."""
    figure = Figure((2 * _RADIUS_INCHES, 2 * _RADIUS_INCHES + 0.4))
    axes = figure.add_axes((0, 0, 1, 0.955), xlim=(-1.01, 1.01), ylim=(-1.01, 1.01), aspect=1)
    axes.set_axis_off()
    leaves = sorted((taxonomy.lineages[name], size) for name, size in sizes.items() if size)
    roots = sorted({lineage[0] for lineage, _ in leaves if lineage})
    depths = max(len(lineage) for lineage, _ in leaves)
    ring, total = (1 - _HOLE) / depths, sum(size for _, size in leaves)
    wedges = []
    for depth in range(depths):
        start = 90.0
        cut = [(lineage[: depth + 1], size) for lineage, size in leaves]
        for path, members in groupby(cut, lambda leaf: leaf[0]):
            angle = 360 * sum(size for _, size in members) / total
            if len(path) > depth:
                colour = figures.COLOURS[roots.index(path[0]) % 6], 0.55 - 0.35 * depth / depths
                outer = _HOLE + ring * (depth + 1)
                wedge = Wedge(
                    (0, 0), outer, start - angle, start, width=ring, fc=colour, ec="white"
                )
                wedges.append(wedge)
                _name_slice(axes, path[depth], start - angle / 2, angle, outer - ring / 2, ring)
            start -= angle
    axes.add_collection(PatchCollection(wedges, match_original=True))
    figure.suptitle("From the centre: " + ", ".join(map(short, taxonomy.ranks[:depths])), size=9)
    return figure


def _name_slice(
    axes: Axes, name: str, middle: float, angle: float, radius: float, ring: float
) -> None:
    """Write the name along the radius, if the slice has room for a line of text."""
    room = np.radians(angle) * radius * _RADIUS_INCHES
    if room < 0.1:
        return
    words = name.split(" ", 1) if room > 0.2 else [name]
    letters = max(4, int(ring * _RADIUS_INCHES / 0.052))
    x, y = radius * np.cos(np.radians(middle)), radius * np.sin(np.radians(middle))
    text = "\n".join(short(word, letters) for word in words)
    axes.text(x, y, text, size=6.5, ha="center", va="center", rotation=middle + 180 * (x < 0))
