"""The backtests' answers as one table, and what they say to expect of the model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.special import expit, logit, stdtrit

from taxasieve.evaluation.figures import BLUE, GREEN, GREY, Plot, plain_axes, plot
from taxasieve.evaluation.scores.resampling import exact_bounds
from taxasieve.prediction.marks import MONTH_DAYS, SampleJudge
from taxasieve.prediction.model_folder import DecisionRule
from taxasieve.prediction.predictor import answer_table
from taxasieve.training.calibration.held_out import FoldAnswers, period_of
from taxasieve.training.calibration.thresholds import NEVER, lowest_reaching
from taxasieve.training.data.folds import SAMPLES, SITES, TIME
from taxasieve.training.data.splits import TRAIN

HELD_OUT = {TIME: "later days", SITES: "sites", SAMPLES: "samples"}
# Held-out days or samples are joined into blocks of at least this many images.
_BLOCK_IMAGES = 80
_MOST_STEPS = 6
_FACTS = ("id", "sample", "specimen", "site", "time", "width", "height")
_RIGHT = pl.col("label") == pl.col("prediction")


def answer_rows(
    items: pl.DataFrame, tests: Sequence[FoldAnswers], classes: list[str], rule: DecisionRule
) -> pl.DataFrame:
    """One row for each answer of each fold. `items` have their `label` in the model's terms.

    A row is `held_out`, or else a validation image of its fold. `trained` is how many images of its
    label the fold learnt from, and `days_later` how long after the last of those it was taken.
    `support` is as from `SampleJudge.weigh`, and `needs_review` does not follow it yet.
    """
    tables = []
    for number, each in enumerate(tests, 1):
        learnt = items.filter(each.fold.subsets == TRAIN)
        sizes = dict(learnt["label"].value_counts().rows())
        since = (pl.col("time") - learnt["time"].max()).dt.total_seconds() / 86_400
        rows = (
            items[each.rows]
            .select(*_FACTS, "label")
            .with_columns(
                *answer_table(each.answers, classes),
                backtest=pl.lit(each.fold.kind),
                fold=number,
                cut=pl.lit(each.fold.cut, pl.Date),
                held_out=each.held,
                trained=pl.col("label").replace_strict(sizes, default=0, return_dtype=pl.Int64),
                days_later=since if each.fold.cut else pl.lit(None, pl.Float64),
            )
        )
        period = {"period": period_of(learnt["time"])}
        reliability = rule.reliability and rule.reliability.model_copy(update=period)
        validation = rows.filter(~pl.col("held_out")).with_columns(weight=1.0)
        support = np.where(rows["needs_review"], 0, np.inf)
        if judge := SampleJudge.of(validation, reliability, classes):
            support[each.held] = judge.weigh(rows.filter("held_out"))[1]
        tables.append(rows.with_columns(block=_blocks(rows, each.fold.kind), support=support))
    return pl.concat(tables) if tables else pl.DataFrame()


def aim_for(rows: pl.DataFrame, kind: str, precision: float) -> float:
    """The least aim at which this backtest's unmarked answers reach the precision, if any does.

    The chances of being right are estimates, and too high where much is new or has changed.
    """
    held = rows.filter("held_out", backtest=kind)
    held = _about_a_month_later(held) if kind == TIME else held
    held = held.filter(pl.col("support") >= precision)
    right = held.select(_RIGHT).to_series().to_numpy()
    aim = lowest_reaching(held["support"].to_numpy().clip(max=1), right, precision)
    return NEVER if aim is None else aim


def _blocks(rows: pl.DataFrame, kind: str) -> pl.Series:
    """Each held-out row's block of neighbouring days or samples; the last takes in a small rest."""
    day = pl.col("time").dt.date()
    key = day if kind == TIME else pl.struct("site", day, "sample")
    occasions = rows.select(pl.when("held_out").then(key).rank("dense"))[:, 0]
    numbers, block, filled = {}, 0, 0
    left = occasions.count()
    for occasion, size in occasions.drop_nulls().value_counts().sort(occasions.name).rows():
        if filled >= _BLOCK_IMAGES and left >= _BLOCK_IMAGES / 2:
            block, filled = block + 1, 0
        numbers[occasion], filled, left = block, filled + size, left - size
    return occasions.replace_strict(numbers, default=None, return_dtype=pl.Int64)


def summarise(rows: pl.DataFrame, kind: str) -> dict[str, Any]:
    """The scores of one kind of backtest, for metrics.json."""
    held = rows.filter("held_out", backtest=kind)
    blocks = held.group_by("fold", "block", maintain_order=True).agg(
        right=_RIGHT.sum(), images=pl.len(), days_later=pl.col("days_later").mean()
    )
    found = {"held_out": HELD_OUT[kind], **_scores(held), "folds": held["fold"].n_unique()}
    found["accuracy_range"] = accuracy_range(
        blocks["right"].to_numpy(), blocks["images"].to_numpy()
    )
    found["share_of_untrained_taxa"] = (held["trained"] == 0).mean()
    if kind == TIME:
        found["accuracy"] = _accuracy_over_time(held)
        step = (pl.col("days_later").rank("min") - 1) * min(_MOST_STEPS, blocks.height) // pl.len()
        steps = held.with_columns(step=step).sort("step").partition_by("step")
        found["cuts"] = [str(day) for day in held["cut"].unique().sort()]
        later = _about_a_month_later(held)
        found["a_month_later"] = {"days_later": later["days_later"].median(), **_scores(later)}
        found["longest_days"] = held["days_later"].max()
        found["decay"] = [{"days_later": s["days_later"].mean(), **_scores(s)} for s in steps]
        found["blocks"] = blocks.select(
            "days_later", accuracy=pl.col("right") / pl.col("images")
        ).to_dicts()
    return found


def _about_a_month_later(held: pl.DataFrame) -> pl.DataFrame:
    """The rows from half a month to two months after a cut, or else those nearest to a month."""
    away = (pl.col("days_later").clip(0.01) / MONTH_DAYS).log(2).abs()
    return held.filter((away <= 1) | (away.rank("min") <= 3 * _BLOCK_IMAGES))


def _accuracy_over_time(held: pl.DataFrame) -> float:
    """Each week after a cut counts alike, once it has a block's worth of images.

    Pooled, the first days would swamp the rest: every fold has them, and only early folds the last.
    """
    weeks = held.group_by(pl.col("days_later") // 7).agg(
        accuracy=_RIGHT.mean(), weight=pl.len().clip(upper_bound=_BLOCK_IMAGES)
    )
    return float(np.average(weeks["accuracy"], weights=weeks["weight"]))


def _scores(rows: pl.DataFrame) -> dict[str, Any]:
    unmarked = ~pl.col("needs_review")
    return rows.select(
        items=pl.col("id").n_unique(),
        accuracy=_RIGHT.mean(),
        share_not_reviewed=unmarked.mean(),
        precision_not_reviewed=_RIGHT.filter(unmarked).mean(),
    ).row(0, named=True)


def accuracy_range(right: np.ndarray, images: np.ndarray) -> list[float]:
    """A 95% prediction interval for the accuracy in a new block, from those of the tested ones.

    It is Student's, on the log odds, and never narrower than the pooled accuracy's own interval.
    """
    low, high = exact_bounds(np.asarray(right.sum()), np.asarray(images.sum()))
    if len(right) > 1:
        odds = logit((right + 0.5) / (images + 1))
        reach = stdtrit(len(odds) - 1, 0.975) * odds.std(ddof=1) * np.sqrt(1 + 1 / len(odds))
        low, high = min(low, expit(odds.mean() - reach)), max(high, expit(odds.mean() + reach))
    return [float(low), float(high)]


def decay_plots(metrics: Mapping[str, Any]) -> dict[str, Plot]:
    if "decay" not in (test := metrics["backtest"] or {}):
        return {}
    return {"accuracy-over-time": _decay(test, metrics["accuracy"], metrics["asked_precision"])}


@plot
def _decay(backtest: Mapping[str, Any], same_period: float, promise: float) -> Figure:
    """How the accuracy falls with the time since training. `backtest` is from `summarise`."""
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
