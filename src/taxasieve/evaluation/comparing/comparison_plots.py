"""Plots that set classifiers side by side. The first one is the reference."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from taxasieve.evaluation import figures
from taxasieve.evaluation.comparing.comparison import BETTER, NOISE, WORSE
from taxasieve.evaluation.figures import BLUE, INK, RED, SCORE_RANGE, Plot, plot
from taxasieve.evaluation.scores import confusion
from taxasieve.evaluation.scores.confusion import ConfusionCounts

_VERDICTS = {BETTER: (BLUE, ">"), WORSE: (RED, "<"), NOISE: (figures.GREY, "o")}


def draw_all(
    runs: Mapping[str, ConfusionCounts],
    classes: Sequence[str],
    sizes: np.ndarray,
    clear: Mapping[Any, Collection[str]],
    overlaid: int | None = None,
) -> dict[str, Plot]:
    """Overlays of the first `overlaid` runs, and a candlestick plot of each but the first.

    `clear` has, for each of those in turn, the classes that changed by more than noise. Its keys
    end the plots' file names.
    """
    ascending, cumulative = {}, {}
    for name, counts in list(runs.items())[:overlaid]:
        f1 = confusion.f_beta(counts)
        order = confusion.ascending(f1, counts)[: counts.present.sum()]
        ascending[name] = f1[order]
        cumulative[name] = confusion.cumulative(confusion.f_beta, counts, order)
    plots = {
        "ascending-overlay": overlay(ascending, "F1 of the taxon"),
        "cumulative-overlay": overlay(cumulative, "F1 of the taxa so far, pooled"),
    }
    reference, *others = runs.values()
    for (key, changed), counts in zip(clear.items(), others, strict=True):
        plots[f"candlestick-{key}"] = candlestick(classes, sizes, reference, counts, changed)
    return plots


@plot
def overlay(lines: Mapping[str, np.ndarray], measure: str) -> Figure:
    figure, axes = figures.plain_axes(5.6, 4.2 + 0.1 * len(lines))
    styles: list[dict[str, Any]] = [{"color": INK, "linewidth": 2.2}]
    styles += [
        {"color": colour, "linestyle": dashes, "linewidth": 1.3}
        for dashes, colour in product(("-", "--", ":", "-."), figures.COLOURS[:6])
    ]
    for place, (name, values) in enumerate(lines.items()):
        # The space keeps a name that starts with an underscore in the legend.
        label = " " + figures.short(name, 32)
        axes.plot(np.arange(1, len(values) + 1), values, label=label, **styles[place % len(styles)])
    axes.set(ylim=SCORE_RANGE, ylabel=measure, xlabel="Taxa, from each line's weakest to its best")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


@plot
def candlestick(
    classes: Sequence[str],
    sizes: np.ndarray,
    before: ConfusionCounts,
    after: ConfusionCounts,
    clear: Collection[str],
) -> Figure:
    """Each class's change in F1, the rarest first. The `clear` ones exceed noise, and are solid."""
    order = [code for code in np.argsort(sizes, kind="stable") if before.support[code]]
    figure, axes = figures.named_axes(rows=[f"{classes[c]} ({sizes[c]:,})" for c in order])
    old, new = confusion.f_beta(before)[order], confusion.f_beta(after)[order]
    places, solid = np.arange(len(order)), np.array([classes[code] in clear for code in order])
    axes.hlines(places, *SCORE_RANGE, color=figures.PALE, linewidth=0.5, zorder=0)
    for title, colour, moved in (("Better", BLUE, new > old), ("Worse", RED, new < old)):
        for chosen, alpha, label in ((moved & solid, 1, title), (moved & ~solid, 0.35, "")):
            spans = places[chosen], old[chosen], new[chosen]
            axes.hlines(*spans, color=colour, alpha=alpha, linewidth=6, label=label)
    axes.plot(old, places, "|", color=INK, markersize=7, label="Reference")
    axes.set(xlim=SCORE_RANGE, xlabel="F1")
    figures.legend_above(figure, axes)
    return figure


@plot
def changes(methods: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Each method's change from the reference with its interval, from `repeated.summarise`."""
    figure = Figure((9.6, 1.1 + 0.26 * len(methods)), layout="constrained")
    titles = {"macro_f1": "Macro F1", "rare_f1": "F1 of rare taxa", "accuracy": "Accuracy"}
    panels = figure.subplots(1, len(titles), sharey=True)
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        axes.grid(axis="y")
        axes.axvline(0, color=INK, linewidth=0.8)
        for place, scores in enumerate(methods.values()):
            change = scores[key]["change"]
            colour, marker = _VERDICTS[change["verdict"]]
            axes.hlines(place, change["low"], change["high"], color=colour, linewidth=2)
            axes.plot(change["difference"], place, marker, color=colour)
        axes.set(title=title, xlabel="Change from plain training")
        axes.xaxis.set_major_locator(MaxNLocator(5))
    panels[0].set_yticks(range(len(methods)), list(methods))
    panels[0].set_ylim(len(methods) - 0.4, -0.6)
    return figure
