"""What an estimator is given: one sample's individuals, and what is known of the model's errors.

The constants were chosen on the validation images, with benchmarks/counting/seasons.py and
count_correction.py, and with `benchmarks.open_world.counts --dev`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from taxasieve.counting.estimators.interval import Interval, count_limits, log_odds
from taxasieve.counting.estimators.label_shift import UNDECIDED, SampleCounts, correct_counts
from taxasieve.counting.estimators.reference import ModelErrors
from taxasieve.store.results import CountingPlan

# How far log odds may be off: at least, and more for a taxon in bloom.
_LEAST_SPREAD, _SPREAD_PER_RISE, _MOST_FOR_A_RISE = 0.5, 1.5, 2.0
# And for each unit of drift: where that must allow for new taxa too, and where they are set aside.
_SPREAD_PER_DRIFT = 3.0, 2.0
# The latter is for a taxon with this share of its probability in doubt. The same shift would move a
# more doubtful one's count too far, and a surer one's too little. Hence this power.
_USUAL_DOUBT, _DOUBT_POWER, _MOST_SPREAD = 0.3, -0.75, 4.0
# A taxon with n validation examples may be missed by this over n + 1 more.
_SPREAD_IF_RARE = 3.0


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


class SortingDoubt(NamedTuple):
    """For each row, how wrong it may have been to set just these individuals aside as new."""

    # How many of those left may be new, and how many of the others may belong to the row.
    maybe_new: np.ndarray
    maybe_known: np.ndarray
    # The upper limit if nothing is new. A bloom's misnamed individuals look strange too.
    most: np.ndarray | float


@dataclass(frozen=True)
class ModelSample(Sample):
    """A sample whose labels are the model's classes, with what validation and backtest showed."""

    errors: ModelErrors
    plan: CountingPlan = field(default_factory=CountingPlan)
    sorting: SortingDoubt | None = None

    def of_own_classes(self, kept: np.ndarray | bool = True) -> Self:
        """Those that are `kept`, unless a person gave them a label which the model lacks."""
        rows = kept & (self.decided < self.scores.shape[1])
        names = "scores", "predicted", "decided", "looks"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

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
        per_drift = _SPREAD_PER_DRIFT[self.plan.open_world]
        tested = self.plan.spread + per_drift * max(self.drift - self.plan.drift, 0)
        return self.limits_at(max(tested, _LEAST_SPREAD + per_drift * self.drift))

    def limits_at(self, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's 95% limits. They span label shift alone, and log odds off by `spread`."""
        odds, least_up = self._odds
        down, up = spread, spread
        if self.plan.open_world:
            chances = expit(odds)
            doubt = ((chances * (1 - chances)).sum(0) + _USUAL_DOUBT) / (chances.sum(0) + 1)
            down = np.minimum(spread * (doubt / _USUAL_DOUBT) ** _DOUBT_POWER, _MOST_SPREAD)
            up = down + _SPREAD_IF_RARE / (self.members @ self.errors.examples + 1)
        known = self.members @ self.validated
        low, high = known + count_limits(odds, down, np.maximum(up, least_up))
        low = np.minimum(low, self.corrected_rows.low)
        high = np.maximum(high, self.corrected_rows.high)
        if self.sorting is None:
            return low, high
        middle = np.clip(self.by_row(self.raw), low, high)
        low = middle - np.hypot(middle - low, self.sorting.maybe_new)
        high = middle + np.hypot(high - middle, self.sorting.maybe_known)
        return np.maximum(low.round(), known), np.maximum(high.round(), self.sorting.most)

    @cached_property
    def _odds(self) -> tuple[np.ndarray, np.ndarray]:
        """The (undecided, rows) log odds, and how far each row's may at least be too low."""
        summed = self.posteriors @ self.members.T.astype(np.float32)
        usual = len(summed) * self.members @ self.errors.reference.shares
        # A bloom is often a strain or stage of its own, which the model finds less well.
        rise = _SPREAD_PER_RISE * np.log((summed.sum(0) + 0.3) / (usual + 0.3))
        return log_odds(summed[self.undecided]), _LEAST_SPREAD + np.clip(rise, 0, _MOST_FOR_A_RISE)
