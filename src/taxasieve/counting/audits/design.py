"""Draws a stratified random sample for an expert to check.

The model only steers the sample and takes noise out of the estimate. The randomness of the draw is
what makes the interval valid, so it holds whatever has changed in the images.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from taxasieve.counting.audits.survey import RandomSample

CONFIDENCE_EDGES = (0.5, 0.85)
BANDS = len(CONFIDENCE_EDGES) + 1
# No stratum is sampled at much less than this share of the average rate, however sure the model
# is, because new taxa hide among confident predictions too.
_LEAST_RATE = 0.75
# Checks go where they shrink the relative error of taxa above about this share of the pool.
_COMMON_SHARE = 0.01
# For an audit that is aimed at some classes. Chosen with `benchmarks.assessment.aimed --dev`.
_AIMED_EDGES, _SHARPER, _LEAST_CHANCE, _MOST_CHANCE = (0.02, 0.1), 1.3, 1e-4, 0.9


def strata_of(predicted: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Each item's stratum: its predicted class x `BANDS` + its band of confidence."""
    return predicted.astype(np.int32) * BANDS + np.digitize(confidence, CONFIDENCE_EDGES)


def aimed_strata(predicted: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """As `strata_of`, with bands of the `chance` of being one of the classes that are aimed at."""
    return predicted.astype(np.int32) * BANDS + np.digitize(chance, _AIMED_EDGES)


def aimed_sums(strata: np.ndarray, chance: np.ndarray, count: int) -> np.ndarray:
    """Each of `count` strata's sums of p and of p(1 - p). No item is taken to be certain."""
    p = np.clip(chance**_SHARPER, _LEAST_CHANCE, _MOST_CHANCE)
    return np.array([np.bincount(strata, each, count) for each in (p, p * (1 - p))])


def doubt_by_stratum(strata: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The (strata, classes) sums of p(1 - p). Those of the pieces of a pool add up."""
    items, classes = probabilities.shape
    entries = np.ones(items, probabilities.dtype), (strata, np.arange(items))
    membership = sparse.csr_array(entries, shape=(classes * BANDS, items))
    return np.asarray(membership @ (probabilities * (1 - probabilities)))


@dataclass(frozen=True)
class SamplingDesign:
    """A pool: each stratum's size and relative sampling rate, and each class's summed probability.

    At time t, an item of stratum h is in the sample with probability min(1, t x rate_h).
    """

    sizes: np.ndarray
    rates: np.ndarray
    totals: np.ndarray
    # Of an aimed audit: which classes it is for, and how much doubt about them each stratum holds.
    aimed: np.ndarray | None = None
    doubt: np.ndarray | None = None

    @classmethod
    def aim(
        cls, sizes: np.ndarray, totals: np.ndarray, aimed: np.ndarray, sums: np.ndarray
    ) -> "SamplingDesign":
        """Neyman's allocation for those classes alone. `sums` are from `aimed_sums`."""
        mean = (sums[0] + _LEAST_CHANCE) / (sizes + 1)
        spread = np.sqrt(mean * (1 - mean))
        return cls(sizes, spread / (spread @ sizes / sizes.sum()), totals, aimed, sums[1])

    @classmethod
    def plan(cls, sizes: np.ndarray, totals: np.ndarray, doubt: np.ndarray) -> "SamplingDesign":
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

    def unchecked_per_miss(self, time: float) -> float:
        """The same where a taxon's missed items may lie: anywhere, unless the audit is aimed."""
        if self.doubt is None:
            return float(self.unchecked_per_check(time))
        return float(np.average(1 / self.inclusion(time) - 1, weights=self.doubt))


@dataclass(frozen=True)
class Checks:
    """The draws that arrived before `time`, with the expert's answers.

    `probabilities` is (checks, classes). `answers` is (checks, labels), true at the expert's label
    or, where `unsure`, at the model's. `members` is (classes, labels), as in `SamplingDesign`.
    """

    time: float
    strata: np.ndarray
    probabilities: np.ndarray
    answers: np.ndarray
    unsure: np.ndarray
    members: np.ndarray


def precision(design: SamplingDesign, time: float) -> float:
    """1 / the variance of the pool's counts at this time, up to a factor that all audits share."""
    return 1 / (design.sizes.sum() * design.unchecked_per_miss(time) + 1e-9)


def as_sample(design: SamplingDesign, checks: Checks, share: float = 1.0) -> RandomSample:
    """The checks, weighted to make up a `share` of an estimate of the pool."""
    weights = share / design.inclusion(checks.time)[checks.strata]
    return RandomSample(
        weights,
        weights - share,
        checks.probabilities @ checks.members,
        checks.answers,
        checks.unsure,
        share * design.totals @ checks.members,
        share**2 * design.unchecked_per_miss(checks.time),
        share**2 * design.unchecked_per_check(checks.time, checks.members),
    )


def checks_needed(
    design: SamplingDesign,
    time: float,
    sample: RandomSample,
    width: np.ndarray,
    others: float = 0.0,
) -> np.ndarray:
    """About how many more checks bring each label's interval down to `width` items.

    The audit stands at `time`. `sample` includes the pool's other audits, whose `precision` is
    `others`. Assumes that errors and unsure answers go on at the rates seen so far. Infinite where
    unsure answers alone make the interval wider than that.
    """
    now, done = others + precision(design, time), design.sizes @ design.inclusion(time)
    needed = np.full(len(width), np.inf)
    census = 1 / design.rates.min()
    for later in np.geomspace(census, min(time, census), 200):
        reached = sample.width(now / (others + precision(design, later))) <= width + 1e-3
        needed[reached] = design.sizes @ design.inclusion(later) - done
    return np.maximum(np.round(needed), 0)
