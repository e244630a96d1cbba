"""Counts from a stratified random sample of expert checks.

The model only steers the sample and takes noise out of the estimate. The randomness of the draw is
what makes the interval valid, so it holds whatever has changed in the images.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from taxasieve.counting.interval import Interval

CONFIDENCE_EDGES = (0.5, 0.85)
BANDS = len(CONFIDENCE_EDGES) + 1
Z = 1.959964
# No stratum is sampled at much less than this share of the average rate, however sure the model
# is, because new taxa hide among confident predictions too.
_LEAST_RATE = 0.75
# Checks go where they shrink the relative error of taxa above about this share of the pool.
_COMMON_SHARE = 0.01
# How many checks' worth of weight pulls a taxon's slope towards that of all taxa.
_SLOPE_PRIOR = 4.0
# The weight of the one unseen error that each end of an interval allows for.
_UNSEEN_ERROR = 1 / 3


def strata_of(predicted: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Each item's stratum: its predicted class x `BANDS` + its band of confidence."""
    return predicted.astype(np.int32) * BANDS + np.digitize(confidence, CONFIDENCE_EDGES)


def doubt_by_stratum(strata: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The (strata, classes) sums of p(1 - p). Those of the pieces of a pool add up."""
    items, classes = probabilities.shape
    entries = np.ones(items, probabilities.dtype), (strata, np.arange(items))
    membership = sparse.csr_array(entries, shape=(classes * BANDS, items))
    return np.asarray(membership @ (probabilities * (1 - probabilities)))


@dataclass(frozen=True)
class Design:
    """A pool: each stratum's size and relative sampling rate, and each class's summed probability.

    At time t, an item of stratum h is in the sample with probability min(1, t x rate_h).
    """

    sizes: np.ndarray
    rates: np.ndarray
    totals: np.ndarray

    @classmethod
    def plan(cls, sizes: np.ndarray, totals: np.ndarray, doubt: np.ndarray) -> "Design":
        """Neyman's allocation: rate_h is proportional to sqrt(mean of sum_k c_k p_k (1 - p_k))."""
        pool = max(int(sizes.sum()), 1)
        importance = totals / (totals + _COMMON_SHARE * pool) ** 2
        spread = np.sqrt(np.maximum(doubt @ importance, 0) / np.maximum(sizes, 1)) + 1e-12
        average = max(spread @ sizes / pool, 1e-12)
        return cls(sizes, np.maximum(spread / average, _LEAST_RATE), totals)

    def inclusion(self, time: float) -> np.ndarray:
        """Each stratum's inclusion probability."""
        return np.minimum(1.0, time * self.rates)

    def draw(self, strata: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The items in the order in which to check them, and the time at which each arrives.

        A stratum's items are shuffled and arrive at even steps from a random start. So every
        beginning of the order is a stratified random sample, and the expert may stop anywhere.
        """
        shuffled = rng.permutation(len(strata))
        shuffled = shuffled[np.argsort(strata[shuffled], kind="stable")]
        own = strata[shuffled]
        rank = np.arange(len(own)) - (np.cumsum(self.sizes) - self.sizes)[own]
        arrival = (rank + rng.random(len(self.sizes))[own]) / (self.sizes * self.rates)[own]
        order = np.argsort(arrival)
        return shuffled[order], arrival[order]

    def unchecked_per_check(self, time: float, members: np.ndarray | None = None) -> np.ndarray:
        """The mean of 1 / inclusion - 1 over the pool, or over the items predicted as each label.

        `members` is (classes, labels): 1 where a class is part of a label.
        """
        summed = (self.sizes * (1 / self.inclusion(time) - 1)).reshape(-1, BANDS).sum(1)
        sizes = self.sizes.reshape(-1, BANDS).sum(1)
        if members is None:
            return np.asarray(summed.sum() / max(sizes.sum(), 1))
        return summed @ members / np.maximum(sizes @ members, 1)


@dataclass(frozen=True)
class Checks:
    """The draws that arrived before `time`, with the expert's answers.

    `probabilities` is (checks, classes). `answers` is (checks, labels), true at the expert's label
    or, where `unsure`, at the model's. `members` is (classes, labels), as in `Design`.
    """

    time: float
    strata: np.ndarray
    probabilities: np.ndarray
    answers: np.ndarray
    unsure: np.ndarray
    members: np.ndarray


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


def _fit(design: Design, checks: Checks, truth: np.ndarray) -> _Fit:
    """The regression estimator: b x sum of p over the pool + sum of (y - b p) / inclusion."""
    weight = 1 / design.inclusion(checks.time)[checks.strata, None]
    noise = weight * (weight - 1)
    p = checks.probabilities @ checks.members
    prior = _SLOPE_PRIOR * noise.mean() + 1e-12
    agreement, scale = (noise * p * truth).sum(0), (noise * p * p).sum(0)
    common = (agreement.sum() + prior) / (scale.sum() + prior)
    slope = (agreement + prior * common) / (scale + prior)
    residual = truth - slope * p
    total = slope * (design.totals @ checks.members) + (weight * residual).sum(0)
    # A fitted slope makes residuals look too small, by each check's leverage.
    residual /= np.sqrt(1 - noise * p * p / (scale + prior))
    variance = (noise * residual**2).sum(0)
    skew = (noise * (weight - 1) * residual**3).sum(0)

    def growth(seen: np.ndarray, stands_for: np.ndarray) -> np.ndarray:
        unseen = _UNSEEN_ERROR * stands_for * (stands_for + 1)
        return (seen + unseen * stands_for) / (variance + unseen + 1e-12)

    # A miss could lie anywhere in the pool, a false alarm only among the label's own predictions.
    up = growth(skew, design.unchecked_per_check(checks.time))
    down = growth(-skew, design.unchecked_per_check(checks.time, checks.members))
    return _Fit(total, variance, up, down)


def _extremes(design: Design, checks: Checks) -> tuple[_Fit, _Fit]:
    """The fits in which no unsure item is the label, and in which every one is."""
    unsure = checks.unsure[:, None]
    fewest = _fit(design, checks, checks.answers & ~unsure)
    return fewest, _fit(design, checks, checks.answers | unsure) if unsure.any() else fewest


def estimate_counts(design: Design, checks: Checks) -> Interval:
    """How many of the pool's items are each label. Needs at least one check."""
    fewest, most = _extremes(design, checks)
    best = _fit(design, checks, checks.answers) if checks.unsure.any() else fewest
    sure = (checks.answers & ~checks.unsure[:, None]).sum(0)
    ceiling = design.sizes.sum() - ((~checks.unsure).sum() - sure)
    estimate = np.clip(best.total, sure, ceiling)
    low = np.minimum(fewest.total, ceiling) - fewest.reach(fewest.growth_down)
    high = np.maximum(most.total, sure) + most.reach(most.growth_up)
    return Interval(
        estimate,
        np.clip(np.round(low), sure, np.floor(estimate + 1e-6)),
        np.clip(np.round(high), np.ceil(estimate - 1e-6), ceiling),
    )


def checks_needed(design: Design, checks: Checks, width: np.ndarray) -> np.ndarray:
    """About how many more checks bring each label's interval down to `width` items.

    Assumes that errors and unsure answers go on at the rates seen so far. Infinite where unsure
    answers alone make the interval wider than that.
    """
    fewest, most = _extremes(design, checks)
    now = max(float(design.unchecked_per_check(checks.time)), 1e-12)
    done = design.sizes @ design.inclusion(checks.time)
    needed = np.full(len(width), np.inf)
    census = 1 / design.rates.min()
    for time in np.geomspace(census, min(checks.time, census), 200):
        scale = float(design.unchecked_per_check(time)) / now
        low = np.maximum(fewest.total - fewest.reach(fewest.growth_down, scale), 0)
        high = np.maximum(most.total, 0) + most.reach(most.growth_up, scale)
        needed[high - low <= width + 1e-3] = design.sizes @ design.inclusion(time) - done
    return np.maximum(np.round(needed), 0)
