"""Marks further answers for review where their sample has new taxa, has drifted or is late.

The thresholds of training hold for images like those that set them. In any other sample, each
unmarked answer gets its chance of being right, and the least likely ones are marked until the rest
reach the model's aim. If none reaches it, all are marked.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from taxasieve.prediction.model_folder import Reliability
from taxasieve.prediction.open_world import OpenWorld, normal_scores
from taxasieve.store.pooling import INDIVIDUAL, class_codes, numbered
from taxasieve.store.validation import Validation

MONTH_DAYS = 30
# What is taken off the log odds of being right: for each unit of a sample's shift in novelty, and
# for each of log(1 + months since training). Chosen with `benchmarks.open_world.counts --dev`.
_PER_SHIFT, _PER_AGE = 0.5, 0.25
_SHIFTED = 0.3


def reliability_terms(confidence: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """(answers, 3): what the `Reliability.factors` multiply."""
    sure = np.clip(confidence, 0.01, 0.999)
    return np.c_[np.ones(len(sure)), np.log(sure / (1 - sure)), normal_scores(novelty)]


@dataclass(frozen=True)
class SampleJudge:
    world: OpenWorld
    reliability: Reliability
    classes: list[str]

    @classmethod
    def of(
        cls, validation: pl.DataFrame, reliability: Reliability | None, classes: list[str]
    ) -> "SampleJudge | None":
        """None for a model that has no `reliability`, or no validation answers."""
        if not reliability or not (known := Validation.of(validation, classes, False, None)):
            return None
        return cls(OpenWorld.of(known), reliability, classes)

    def __call__(self, rows: pl.DataFrame, samples: pl.DataFrame | None = None) -> pl.DataFrame:
        """Records with their `unfamiliar` chance, and `needs_review` as their samples call for."""
        unfamiliar, support = self.weigh(rows, samples)
        answered = pl.when(pl.col("prediction").is_not_null())
        return rows.with_columns(
            needs_review=answered.then(pl.Series(support < self.reliability.aim)),
            unfamiliar=answered.then(pl.Series(unfamiliar)),
        )

    def weigh(
        self, rows: pl.DataFrame, samples: pl.DataFrame | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each record's chance of being new, and the highest aim that leaves it unmarked.

        An image without a time has that of its sample in `samples`. Each week of a sample that
        spans several is judged by itself.
        """
        time = pl.col("time")
        if samples is not None and len(timed := samples.drop_nulls("time").unique("sample")):
            theirs = pl.col("sample").replace_strict(timed["sample"], timed["time"], default=None)
            time = time.fill_null(theirs)
        own = rows.select(
            "prediction",
            "confidence",
            "novelty",
            days=time.dt.epoch("s") / 86_400,
            batch=pl.struct("sample", week=time.dt.truncate("1w")),
            weight=1 / pl.len().over(INDIVIDUAL),
        )
        predicted = class_codes(own["prediction"], self.classes)
        novelty, weights = own["novelty"].to_numpy(), own["weight"].to_numpy()
        odds = reliability_terms(own["confidence"].to_numpy(), novelty) @ self.reliability.factors
        months = self._months(own["days"].to_numpy())
        support = np.where(rows["needs_review"].fill_null(True), 0, np.inf)
        unfamiliar, answered = np.zeros(len(own), np.float32), np.flatnonzero(predicted >= 0)
        batches = numbered(own["batch"])[answered]
        ends = np.bincount(batches).cumsum()
        for at in filter(len, np.split(answered[np.argsort(batches, kind="stable")], ends)):
            found = self.world.judge(novelty[at], predicted[at], weights[at])
            unfamiliar[at] = found.chance
            changed = found.likely.max() >= 0.5 or found.shift > _SHIFTED or months[at].any()
            if changed or self.reliability.backtested:
                lowered = odds[at] - _PER_SHIFT * found.shift - _PER_AGE * np.log1p(months[at])
                right = (1 - found.chance) / (1 + np.exp(-lowered))
                unmarked = support[at] > 0
                support[at[unmarked]] = mean_down_to(right[unmarked])
        return unfamiliar, support

    def _months(self, days: np.ndarray) -> np.ndarray:
        """How far each lies outside the period of training.

        Without a time, a backtested model takes it for the month later that its report forecasts.
        """
        if (period := self.reliability.period) is None:
            return np.zeros(len(days))
        beyond = np.maximum(days - period[1], period[0] - days).clip(0)
        return np.nan_to_num(beyond / MONTH_DAYS, nan=self.reliability.backtested)


def mean_down_to(chances: np.ndarray) -> np.ndarray:
    """For each chance, the mean of all that are at least as high."""
    ranked = np.sort(-chances)
    counts = np.searchsorted(ranked, -chances, "right")
    return np.asarray(-ranked.cumsum()[counts - 1] / counts)
