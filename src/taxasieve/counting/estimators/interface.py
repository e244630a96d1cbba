"""The interface of all count estimators. docs/new-estimator.md says how to add one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from taxasieve.counting.estimators.draws import joint_draws
from taxasieve.counting.estimators.interval import TAIL, Interval
from taxasieve.counting.estimators.sample import ModelSample, Sample

Draw = Callable[[int, np.random.Generator], np.ndarray]
Given = TypeVar("Given", bound=Sample, contravariant=True)
_DRAWS_FOR_LIMITS = 1000


@dataclass(frozen=True)
class Estimate:
    """What is believed of a sample's true counts, the decided individuals included.

    `interval` has an entry for each row of the sample's `members`. `draw(n, rng)` gives n joint
    draws, (n, labels): whole numbers that add up to the sample's size. Any function of the counts,
    such as a ratio or an index, gets its interval from those.
    """

    method: str
    interval: Interval
    draw: Draw

    @classmethod
    def from_draws(cls, method: str, sample: Sample, draw: Draw) -> Self:
        """For an estimator that simulates: the mean and the quantiles of its draws."""
        rows = draw(_DRAWS_FOR_LIMITS, np.random.default_rng(0)) @ sample.members.T
        low, high = np.quantile(rows, [TAIL, 1 - TAIL], axis=0, method="inverted_cdf")
        return cls(method, _around(rows.mean(0), low, high), draw)

    @classmethod
    def from_limits(
        cls, method: str, sample: Sample, found: Interval, posteriors: np.ndarray
    ) -> Self:
        """For an estimator with a formula for its limits. Its draws follow them.

        `posteriors` (N, classes or labels) say which labels are mistaken for each other.
        """
        interval = _around(found.estimate, found.low, found.high)

        def draw(n: int, rng: np.random.Generator) -> np.ndarray:
            known = sample.validated
            rest = Interval(*(each[: len(known)] - known for each in vars(interval).values()))
            return known + joint_draws(rest, posteriors[sample.undecided], n, rng)

        return cls(method, interval, draw)


def _around(estimate: np.ndarray, low: np.ndarray, high: np.ndarray) -> Interval:
    return Interval(estimate, np.minimum(low, estimate), np.maximum(high, estimate))


class Estimator(Protocol[Given]):
    def estimate(self, sample: Given) -> Estimate: ...


class Quantifier(Estimator[ModelSample], Protocol):
    """An estimator that needs no checks, so that `--method` and the backtest can choose it."""

    @property
    def name(self) -> str:
        """What `--method` takes, and the column `method` says."""

    @property
    def description(self) -> str:
        """Ends the count page's sentence "3 samples counted ..."."""
