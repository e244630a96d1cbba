"""Counts from weighted random checks: the survey regression estimator, with score limits.

The estimator (Särndal, Swensson and Wretman 1992) is the design-based form of prediction-powered
inference (Angelopoulos and others 2023). It assumes nothing of the images, not even label shift.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from taxasieve.counting.estimators.interval import Interval

Z = 1.959964
# How many checks' worth of weight pulls a taxon's slope towards that of all taxa.
_SLOPE_PRIOR = 4.0
# The weight of the one unseen error that each end of an interval allows for.
_UNSEEN_ERROR = 1 / 3


@dataclass(frozen=True)
class _Fit:
    total: np.ndarray
    variance: np.ndarray
    # How fast the variance would grow with each item by which the truth lay above, or below.
    growth_up: np.ndarray
    growth_down: np.ndarray

    def reach(self, growth: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """The distance d that solves d^2 = z^2 (variance + growth x d), as in Wilson's interval."""
        half = Z**2 * growth * scale / 2
        return half + np.sqrt(half**2 + Z**2 * self.variance * scale)


@dataclass(frozen=True)
class RandomSample:
    """Answers, each of which counts `weights` times, `unchecked` of them for unchecked items.

    `probabilities` and `answers` are (answers, labels); an answer that is `unsure` is true at the
    model's label. `totals` sums the probabilities of all that could be drawn. A further check
    would stand for `stands_for` unchecked items, or `stands_for_label` among a label's predictions.

    Each audit of a pool gives an unbiased estimate, and these are uncorrelated. So their samples,
    scaled by shares that add up to 1, are `joined` into one.
    """

    weights: np.ndarray
    unchecked: np.ndarray
    probabilities: np.ndarray
    answers: np.ndarray
    unsure: np.ndarray
    totals: np.ndarray
    stands_for: float
    stands_for_label: np.ndarray

    @classmethod
    def counted(
        cls, codes: np.ndarray, unsure: np.ndarray, shares: np.ndarray, labels: int
    ) -> "RandomSample":
        """Items that were decided before the draw. They are counted one for one, not scaled up."""
        kinds, which = np.unique(2 * codes + unsure, return_inverse=True)
        answers, nothing = kinds[:, None] // 2 == np.arange(labels), np.zeros(labels)
        weights = np.bincount(which, shares, len(kinds))
        return cls(
            weights, 0 * weights, 0.0 * answers, answers, kinds % 2 == 1, nothing, 0, nothing
        )

    @classmethod
    def joined(cls, samples: Sequence["RandomSample"]) -> "RandomSample":
        columns = [[getattr(each, field.name) for each in samples] for field in fields(cls)]
        return cls(*map(np.concatenate, columns[:5]), *map(sum, columns[5:]))  # type: ignore[arg-type]

    def _fit(self, truth: np.ndarray) -> _Fit:
        """b x the sum of p over the pool + the weighted sum of y - b p."""
        weight, unchecked, p = self.weights[:, None], self.unchecked[:, None], self.probabilities
        noise = weight * unchecked
        prior = _SLOPE_PRIOR * noise.sum() / max(np.count_nonzero(p.any(1)), 1) + 1e-12
        agreement, scale = (noise * p * truth).sum(0), (noise * p * p).sum(0)
        common = (agreement.sum() + prior) / (scale.sum() + prior)
        slope = (agreement + prior * common) / (scale + prior)
        residual = truth - slope * p
        total = slope * self.totals + (weight * residual).sum(0)
        # A fitted slope makes residuals look too small, by each check's leverage.
        residual /= np.sqrt(1 - noise * p * p / (scale + prior))
        variance = (noise * residual**2).sum(0)
        skew = (noise * unchecked * residual**3).sum(0)

        def growth(seen: np.ndarray, stands_for: np.ndarray | float) -> np.ndarray:
            unseen = _UNSEEN_ERROR * stands_for * (stands_for + 1)
            return (seen + unseen * stands_for) / (variance + unseen + 1e-12)

        # A miss could lie anywhere in the pool, a false alarm only among a label's own predictions.
        up, down = growth(skew, self.stands_for), growth(-skew, self.stands_for_label)
        return _Fit(total, variance, up, down)

    @cached_property
    def _extremes(self) -> tuple[_Fit, _Fit]:
        """The fits in which no unsure item is the label, and in which every one is."""
        unsure = self.unsure[:, None]
        fewest = self._fit(self.answers & ~unsure)
        return fewest, self._fit(self.answers | unsure) if unsure.any() else fewest

    def interval(self, sure: np.ndarray, size: int, decided: int | None = None) -> Interval:
        """How many of `size` items are each label, of which `sure` are known to be.

        `decided` is how many are known in all, where labels overlap.
        """
        fewest, most = self._extremes
        best = self._fit(self.answers) if self.unsure.any() else fewest
        ceiling = size - ((sure.sum() if decided is None else decided) - sure)
        estimate = np.clip(best.total, sure, ceiling)
        low = np.minimum(fewest.total, ceiling) - fewest.reach(fewest.growth_down)
        high = np.maximum(most.total, sure) + most.reach(most.growth_up)
        return Interval(
            estimate,
            np.clip(np.round(low), sure, np.floor(estimate + 1e-6)),
            np.clip(np.round(high), np.ceil(estimate - 1e-6), ceiling),
        )

    def width(self, scale: float) -> np.ndarray:
        """That of each interval, if its variance were `scale` times as large."""
        fewest, most = self._extremes
        low = np.maximum(fewest.total - fewest.reach(fewest.growth_down, scale), 0)
        return np.maximum(most.total, 0) + most.reach(most.growth_up, scale) - low
