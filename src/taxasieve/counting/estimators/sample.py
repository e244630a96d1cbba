"""What an estimator is given: one sample's individuals, and what is known of the model's errors.

The constants were chosen on the validation images, with benchmarks/counting/seasons.py and
count_correction.py, and with `benchmarks.open_world.counts --dev`.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from taxasieve.counting.estimators.interval import Interval, count_limits, log_odds
from taxasieve.counting.estimators.label_shift import UNDECIDED, SampleCounts, correct_counts
from taxasieve.counting.estimators.reference import ModelErrors
from taxasieve.store.results import CountingPlan

_LEAST_SPREAD = 0.5


class _Allowance(NamedTuple):
    """How much further log odds may be off: for each unit of drift, and for a taxon in bloom."""

    per_drift: float
    per_rise: float
    most_for_a_rise: float


# Where new taxa cannot be set aside, the second must allow for them too.
_IN_AN_OPEN_WORLD, _IN_A_CLOSED_ONE = _Allowance(2.0, 0.8, 1.2), _Allowance(3.0, 1.5, 2.0)
# The first is for a taxon with this share of its probability in doubt. The same shift would move a
# more doubtful one's count too far, and a surer one's too little. Hence this power.
_USUAL_DOUBT, _DOUBT_POWER, _MOST_SPREAD = 0.3, -0.75, 4.0
# A taxon with n validation examples may be missed by this over n + 1 more.
_SPREAD_IF_RARE = 6.0


@dataclass(frozen=True)
class Sample:
    """N individuals: (N, classes) `scores`, `predicted` and `decided` labels.

    Labels are numbered with the model's classes first. `decided` is a person's label, or
    `UNDECIDED`. `members` (rows, labels) has a 1 where a label belongs to a row of the result. Its
    first rows are the labels themselves, and any others are groups of them. `looks` are the
    individuals' `drift_features`.
    """

    scores: np.ndarray
    predicted: np.ndarray
    decided: np.ndarray
    looks: np.ndarray
    members: np.ndarray

    @cached_property
    def undecided(self) -> np.ndarray:
        return self.decided == UNDECIDED

    def tally(self, labels: np.ndarray) -> np.ndarray:
        """How many of these label numbers are each label."""
        return np.bincount(labels, minlength=self.members.shape[1])

    @cached_property
    def validated(self) -> np.ndarray:
        """How many individuals a person has given each label."""
        return self.tally(self.decided[~self.undecided])

    @cached_property
    def raw(self) -> np.ndarray:
        """How many of the undecided individuals the model has given each label."""
        return self.tally(self.predicted[self.undecided])

    def by_row(self, undecided: np.ndarray) -> np.ndarray:
        """Each row's whole count, from each label's among the undecided individuals."""
        return self.members @ (self.validated + undecided)


@dataclass(frozen=True)
class ModelSample(Sample):
    """A sample whose labels are the model's classes, with what validation and backtest showed.

    Where some individuals were `set_aside` as unfamiliar, `maybe_known` (classes) says how many of
    them may be each class after all. `maybe_new` says how many of those left may not be.
    """

    errors: ModelErrors
    plan: CountingPlan = field(default_factory=CountingPlan)
    set_aside: int = 0
    maybe_known: np.ndarray | None = None
    maybe_new: np.ndarray | None = None

    @cached_property
    def corrected(self) -> SampleCounts:
        """The counts if nothing but the mix of taxa has changed."""
        return correct_counts(self.errors.reference, self.scores, self.predicted, self.decided)

    @cached_property
    def corrected_rows(self) -> Interval:
        return self.corrected.interval(self.members)

    @cached_property
    def drift(self) -> float:
        baseline = self.errors.baseline
        return baseline.drift(baseline.sums(self.corrected.posteriors, self.looks))

    @cached_property
    def posteriors(self) -> np.ndarray:
        """(N, classes). A detector's own scores assume far more targets than the water holds."""
        return self.corrected.posteriors if self.errors.detector else self.scores

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Log odds may be off as far as in the backtest, and further as drift exceeds its."""
        per_drift = self._allowance.per_drift
        tested = self.plan.spread + per_drift * max(self.drift - self.plan.drift, 0)
        return self.limits_at(max(tested, _LEAST_SPREAD + per_drift * self.drift))

    @property
    def _allowance(self) -> _Allowance:
        return _IN_AN_OPEN_WORLD if self.plan.open_world else _IN_A_CLOSED_ONE

    def limits_at(self, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's 95% limits. They span label shift alone, and log odds off by `spread`."""
        odds, least_up = self._odds
        down, up = spread, np.maximum(spread, least_up)
        if self.plan.open_world:
            chances = expit(odds)
            doubt = ((chances * (1 - chances)).sum(0) + _USUAL_DOUBT) / (chances.sum(0) + 1)
            scale = (doubt / _USUAL_DOUBT) ** _DOUBT_POWER
            rare = _SPREAD_IF_RARE / (self.members @ self.errors.examples + 1)
            down, up = (
                np.minimum(each, _MOST_SPREAD) for each in (scale * down, scale * up + rare)
            )
        known = self.members @ self.validated
        low, high = known + count_limits(odds, down, up)
        low = np.minimum(low, self.corrected_rows.low)
        high = np.maximum(high, self.corrected_rows.high)
        if self.maybe_new is None or self.maybe_known is None:
            return low, high
        middle = np.clip(self.by_row(self.raw), low, high)
        more = np.minimum(self.members @ self.maybe_known, self.set_aside)
        low = middle - np.hypot(middle - low, self.members @ self.maybe_new)
        return np.maximum(low.round(), known), (middle + np.hypot(high - middle, more)).round()

    @cached_property
    def _odds(self) -> tuple[np.ndarray, np.ndarray]:
        """The (undecided, rows) log odds, and how far each row's may at least be too low."""
        summed = self.posteriors @ self.members.T.astype(np.float32)
        usual = len(summed) * self.members @ self.errors.reference.shares
        # A bloom is often a strain or stage of its own, which the model finds less well.
        rise = self._allowance.per_rise * np.log((summed.sum(0) + 0.3) / (usual + 0.3))
        least_up = _LEAST_SPREAD + np.clip(rise, 0, self._allowance.most_for_a_rise)
        return log_odds(summed[self.undecided]), least_up
