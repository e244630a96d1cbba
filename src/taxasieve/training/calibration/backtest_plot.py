"""How the backtest's accuracy falls with the time since training."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from taxasieve.evaluation.figures import BLUE, GREEN, GREY, plain_axes, plot


@plot
def decay(backtest: Mapping[str, Any], same_period: float, promise: float) -> Figure:
    """`backtest` is from `backtests.summarise`."""
    figure, axes = plain_axes(7.5, 3.4)

    def line(key: str, name: str) -> tuple[list[Any], list[Any]]:
        return [row["days_later"] for row in backtest[key]], [row[name] for row in backtest[key]]

    axes.plot(*line("blocks", "accuracy"), ".", color=BLUE, alpha=0.35, label="one stretch of days")
    axes.plot(*line("decay", "accuracy"), "o-", color=BLUE, label="all answers")
    unmarked = line("decay", "precision_not_reviewed")
    axes.plot(*unmarked, "s-", color=GREEN, ms=4, label="answers not marked for review")
    axes.axhline(same_period, color=GREY, linestyle="--", label="all answers, in the same period")
    axes.axhline(promise, color=GREEN, linestyle=":", label="asked of unmarked answers")
    axes.set(
        xlabel="Days after the last training image", ylabel="Right", ylim=(0, 1.03), xlim=(0, None)
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
