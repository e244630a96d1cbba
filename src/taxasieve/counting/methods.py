"""The ways to count a sample without checks, and the guard that holds back the correction.

The correction moves items from some taxa to others. After drift it still knows which taxa are
overcounted, but no longer where the items belong: it piles them on whichever taxon the changed
images resemble. So lowering a count and raising one are trusted separately. The constants were
chosen on the validation images, with benchmarks/seasons.py and count_correction.py.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taxasieve.counting.correction.estimator import UNDECIDED, SampleCounts, correct_counts
from taxasieve.counting.correction.reference import (
    Reference,
    classifier_reference,
    detector_reference,
)
from taxasieve.counting.interval import Interval
from taxasieve.counting.spread import count_limits
from taxasieve.data.results import CountingPlan
from taxasieve.data.validation import Validation
from taxasieve.prediction.drift import Baseline, sharpened

RAW, SUMMED, SHARPENED = "raw", "summed", "sharpened"
CAUTIOUS, BLEND, CORRECTED = "cautious", "blend", "corrected"
# The share of the correction that each takes where it lowers a count, and where it raises one.
_SHARES = {RAW: (0.0, 0.0), CAUTIOUS: (0.6, 0.0), BLEND: (0.5, 0.5), CORRECTED: (1.0, 1.0)}
METHODS = (RAW, SUMMED, SHARPENED, CAUTIOUS, BLEND, CORRECTED)
# At each level of drift, the most that the guard allows of those two shares.
_DRIFTS, _MOST_DOWN, _MOST_UP = (0.15, 0.26, 0.7, 1.2), (1, 0.6, 0.6, 0), (1, 0, 0, 0)
# If no taxon is this many standard deviations from its usual count, half the correction is noise.
_SHIFTED = (3.0, 4.0)
# How far log odds may be off: at least, for each unit of drift, and more for a taxon in bloom.
_LEAST_SPREAD, _SPREAD_PER_DRIFT, _SPREAD_PER_RISE, _MOST_FOR_A_RISE = 0.5, 3.0, 1.5, 2.0


@dataclass(frozen=True)
class Experience:
    """What the validation images say of a model's errors, and of how each taxon looks."""

    reference: Reference
    baseline: Baseline
    examples: np.ndarray
    detector: bool

    @classmethod
    def of(cls, known: Validation, detector: bool) -> "Experience":
        fit = detector_reference if detector else classifier_reference
        reference = fit(known.scores, known.truth, known.examples, known.weights)
        baseline = Baseline.of(reference.calibrate(known.scores), known.looks, known.weights)
        return cls(reference, baseline, known.examples, detector)


@dataclass(frozen=True)
class Sample:
    """One sample's individuals: (N, C) scores, predicted class numbers, and (N, `LOOKS`).

    `decisions` holds a person's class number, or `UNDECIDED`. `groups` (G, C) has a 1 where a
    class belongs to a row of the result. Every count includes the decided individuals.
    """

    experience: Experience
    scores: np.ndarray
    predicted: np.ndarray
    looks: np.ndarray
    decisions: np.ndarray
    groups: np.ndarray

    @cached_property
    def _corrected(self) -> SampleCounts:
        reference = self.experience.reference
        return correct_counts(reference, self.scores, self.predicted, self.decisions)

    @cached_property
    def _interval(self) -> Interval:
        return self._corrected.interval(self.groups)

    @cached_property
    def _rest(self) -> np.ndarray:
        return self.decisions == UNDECIDED

    @cached_property
    def drift(self) -> float:
        baseline = self.experience.baseline
        return baseline.drift(baseline.sums(self._corrected.memberships, self.looks))

    def _counted(self, rest: np.ndarray) -> np.ndarray:
        return self.groups @ (self._corrected.decided + rest)

    def _blended(self, down: float, up: float) -> np.ndarray:
        raw = self._counted(np.bincount(self.predicted[self._rest], minlength=self.scores.shape[1]))
        change = self._interval.estimate - raw
        return raw + np.where(change < 0, down, up) * change

    def estimate(self, method: str) -> np.ndarray:
        """By one of `METHODS`, whatever the drift."""
        if method in _SHARES:
            return self._blended(*_SHARES[method])
        scores = self.scores[self._rest]
        return self._counted((scores if method == SUMMED else sharpened(scores)).sum(0, float))

    def guarded(self, method: str) -> tuple[np.ndarray, str]:
        """The estimate with no more correction than the sample bears, and what it amounts to."""
        if method not in _SHARES:
            return self.estimate(method), method
        reference = self.experience.reference
        usual = len(self.scores) * reference.shares
        excess = reference.calibrate(self.scores).sum(0) - usual
        surprise = np.abs(excess) / np.sqrt(1 + usual + usual**2 / reference.support)
        most = np.interp(surprise.max(), _SHIFTED, (0.5, 1))
        down, up = (
            min(share, most, float(np.interp(self.drift, _DRIFTS, allowed)))
            for share, allowed in zip(_SHARES[method], (_MOST_DOWN, _MOST_UP), strict=True)
        )
        return self._blended(down, up), method if up else CAUTIOUS if down else RAW

    def spread(self, plan: CountingPlan) -> float:
        """How far log odds may be off here: as in the backtest, and more as drift exceeds its."""
        tested = plan.spread + _SPREAD_PER_DRIFT * max(self.drift - plan.drift, 0)
        return max(tested, _LEAST_SPREAD + _SPREAD_PER_DRIFT * self.drift)

    def limits(self, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """95% limits that span two accounts: only the mix has changed, or the looks have too."""
        # A detector's own probabilities assume far more targets than the water holds.
        scores = self._corrected.memberships if self.experience.detector else self.scores
        summed = scores @ self.groups.T.astype(np.float32)
        usual = len(scores) * self.groups @ self.experience.reference.shares
        # A bloom is often a strain or stage of its own, which the model finds less well.
        rise = _SPREAD_PER_RISE * np.log((summed.sum(0) + 0.3) / (usual + 0.3))
        up = np.maximum(spread, _LEAST_SPREAD + np.clip(rise, 0, _MOST_FOR_A_RISE))
        low, high = self.groups @ self._corrected.decided + count_limits(
            summed[self._rest], spread, up
        )
        return np.minimum(low, self._interval.low), np.maximum(high, self._interval.high)
