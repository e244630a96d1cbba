"""The ratio of two sides' means, with an interval for their scatter and the model's mistakes.

All is on the log scale, and each array has an entry for each quantity that is compared. The
constants were chosen with `benchmarks.assessment.contrasts --dev`.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import polygamma, stdtr, stdtrit

from taxasieve.counting.estimators.interval import TAIL, Interval, Z

# A taxon's scatter is drawn towards that of the usual taxon by so many degrees of freedom. Those
# with fewer individuals than the second number have no say in what is usual.
_BORROWED, _ENOUGH = 8, 20
# Replicates differ by at least this coefficient of variation beyond chance, and an index by this.
_LEAST_SCATTER, _LEAST_FOR_AN_INDEX = 0.1, 0.02
# At least this share of a dispersion is taken to show in the counts.
_LEAST_SHOWN = 0.4
# The share of false findings among all findings.
_FALSE_DISCOVERIES = 0.05


@dataclass(frozen=True)
class Ratios:
    """`change` is the log of second over first. `scatter` is its variance between samples.

    That has `freedom` degrees. The model's mistakes add `down` or `up`, on either side of it.
    """

    change: np.ndarray
    scatter: np.ndarray
    freedom: np.ndarray
    down: np.ndarray
    up: np.ndarray

    @classmethod
    def of(
        cls,
        sides: tuple[Interval, Interval],
        scatter: np.ndarray,
        freedom: float,
        shared: np.ndarray,
    ) -> "Ratios":
        """From the logs of each side's limits, whose errors have the correlation `shared`.

        This is the method of variance estimates recovery (Zou and Donner 2008).
        """
        (below_1, above_1), (below_2, above_2) = (
            (each.estimate - each.low, each.high - each.estimate) for each in sides
        )
        down, up = (
            (a**2 + b**2 - 2 * shared * a * b) / Z**2
            for a, b in ((below_2, above_1), (above_2, below_1))
        )
        change = sides[1].estimate - sides[0].estimate
        return cls(change, scatter, np.full(len(change), freedom), down, up)

    @classmethod
    def joined(cls, *parts: "Ratios") -> "Ratios":
        return cls(*(np.concatenate([getattr(x, f.name) for x in parts]) for f in fields(cls)))

    def _error(self, mistakes: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The standard error, and its degrees of freedom by Satterthwaite."""
        variance = self.scatter + mistakes
        return np.sqrt(variance), self.freedom * (variance / self.scatter) ** 2

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        below, above = (e * stdtrit(f, 1 - TAIL) for e, f in map(self._error, (self.down, self.up)))
        return self.change - below, self.change + above

    @property
    def towards_none(self) -> np.ndarray:
        """The variance from mistakes, on the side where there would be no change."""
        return np.where(self.change > 0, self.down, self.up)

    def p_values(self, with_mistakes: bool = True) -> np.ndarray:
        error, freedom = self._error(self.towards_none if with_mistakes else 0.0)
        return np.asarray(2 * stdtr(freedom, -np.abs(self.change) / error))

    def bearable(self, level: float) -> np.ndarray:
        """About the most variance from mistakes with which each change would reach this level."""
        return np.asarray((self.change / stdtrit(self.freedom, level / 2)) ** 2 - self.scatter)


def discovery_level(p_values: np.ndarray) -> float:
    """The p-value up to which a difference counts as found (Benjamini and Hochberg 1995)."""
    ordered = np.sort(p_values[~np.isnan(p_values)])
    levels = _FALSE_DISCOVERIES * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
    return float(levels[ordered <= levels].max(initial=levels[:1].sum()))


def scatter_of_counts(
    totals: list[np.ndarray], imaged: list[np.ndarray], efforts: list[np.ndarray]
) -> tuple[np.ndarray, float]:
    """The variance of the log ratio of two sides' rates, and its degrees of freedom.

    Each side has its (samples, taxa) `totals`, of which some were `imaged`, and each sample's
    effort.
    Counts are negative binomial, with one dispersion for both sides by the method of moments.
    """
    excess, weight, by_chance = np.zeros((3, totals[0].shape[1]))
    uneven = np.array([[each @ each / each.sum() ** 2] for each in efforts])
    for own, seen, effort in zip(totals, imaged, efforts, strict=True):
        shares, whole = effort[:, None] / effort.sum(), own.sum(0)
        # What one imaged individual stands for in each sample.
        each = ((own.sum(1) + 1e-9) / (seen.sum(1) + 1e-9))[:, None]
        chance = (shares * each).sum() / (whole + 0.5 * each.mean())
        expected = shares * whole + 1e-9
        say = (1 - shares) / (each / expected + 1) ** 2
        residuals = (own / expected - 1) ** 2 / (1 - shares + 1e-9) - each / expected
        excess, weight = excess + (say * residuals).sum(0), weight + say.sum(0)
        by_chance = by_chance + chance
    if not (freedom := sum(map(len, efforts)) - 2):
        return by_chance + _LEAST_SCATTER**2 * uneven.sum(), np.inf
    own = np.maximum(excess / (weight + 1e-300), _LEAST_SCATTER**2)
    # A large count raises its own side's mean, which hides some of its excess.
    own /= np.maximum(1 - own * uneven[uneven < 1].mean(), _LEAST_SHOWN)
    common = sum(each.sum(0) for each in imaged) >= _ENOUGH
    usual = np.median(own[common] if np.any(common) else own)
    # A taxon that is patchier than usual keeps its own scatter.
    dispersion = np.maximum(own, (freedom * own + _BORROWED * usual) / (freedom + _BORROWED))
    # The log of a gamma variable has the trigamma of its shape as its variance.
    return by_chance + polygamma(1, 1 / (dispersion * uneven)).sum(0), freedom + _BORROWED


def scatter_of_values(values: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """As `scatter_of_counts`, for the means of (samples, indices). NaN without replicates."""
    if not (freedom := sum(map(len, values)) - 2):
        return np.full(values[0].shape[1], np.nan), 1
    squares = [((each / each.mean(0) - 1) ** 2).sum(0) for each in values]
    pooled = np.maximum(sum(squares) / freedom, _LEAST_FOR_AN_INDEX**2)
    own = (
        np.maximum(x / max(len(y) - 1, 1), pooled) / len(y)
        for x, y in zip(squares, values, strict=True)
    )
    return np.asarray(sum(own)), freedom
