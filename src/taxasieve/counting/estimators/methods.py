"""The ways to count a sample without checks, and the guard that holds back the correction.

The correction moves items from some taxa to others. After drift it still knows which taxa are
overcounted, but no longer where the items belong: it piles them on whichever taxon the changed
images resemble. So lowering a count and raising one are trusted separately. The constants were
chosen on the validation images, with benchmarks/counting/seasons.py and count_correction.py.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taxasieve.counting.estimators.interval import Interval
from taxasieve.counting.estimators.label_shift import UNDECIDED, SampleCounts, correct_counts
from taxasieve.counting.estimators.reference import (
    Reference,
    classifier_reference,
    detector_reference,
)
from taxasieve.counting.estimators.spread import count_limits
from taxasieve.prediction.drift import Baseline, sharpened
from taxasieve.store.results import CountingPlan
from taxasieve.store.validation import Validation

RAW, SUMMED, SHARPENED = "raw", "summed", "sharpened"
CAUTIOUS, BLEND, CORRECTED = "cautious", "blend", "corrected"
# The share of the correction that each takes where it lowers a count, and where it raises one.
_SHARES = {RAW: (0.0, 0.0), CAUTIOUS: (0.6, 0.0), BLEND: (0.5, 0.5), CORRECTED: (1.0, 1.0)}
METHODS = (RAW, SUMMED, SHARPENED, CAUTIOUS, BLEND, CORRECTED)
# Between these levels of drift, the trust in raising a count falls to 0; and that in lowering one.
_RAISING_DRIFTS, _LOWERING_DRIFTS = (0.15, 0.24), (0.7, 1.2)
# In a sample smaller than this, drift may go unseen.
_LARGE_SAMPLE = 500
# A taxon is raised to at most its raw count over its recall, which is taken to be at least this.
_LEAST_RECALL = 0.4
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
    recall: np.ndarray
    detector: bool

    @classmethod
    def of(cls, known: Validation, detector: bool) -> "Experience":
        fit = detector_reference if detector else classifier_reference
        reference = fit(known.scores, known.truth, known.examples, known.weights)
        baseline = Baseline.of(reference.calibrate(known.scores), known.looks, known.weights)
        classes, right = len(known.examples), known.scores.argmax(1) == known.truth
        found, there = (np.bincount(known.truth, each, classes) for each in (right, None))
        return cls(reference, baseline, known.examples, (found + 0.5) / (there + 1), detector)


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

    @cached_property
    def _raw(self) -> np.ndarray:
        """Of the undecided individuals, by class."""
        return np.bincount(self.predicted[self._rest], minlength=self.scores.shape[1])

    def estimate(self, method: str) -> np.ndarray:
        """By one of `METHODS`, whatever the drift."""
        if method in _SHARES:
            raw = self._counted(self._raw)
            change = self._interval.estimate - raw
            return raw + np.where(change < 0, *_SHARES[method]) * change
        scores = self.scores[self._rest]
        return self._counted((scores if method == SUMMED else sharpened(scores)).sum(0, float))

    def guarded(self, method: str) -> tuple[np.ndarray, str]:
        """The estimate with no more correction than the sample bears, and what it amounts to."""
        if method not in (CAUTIOUS, BLEND, CORRECTED):
            return self.estimate(method), method
        raising = float(np.interp(self.drift, _RAISING_DRIFTS, (method != CAUTIOUS, 0)))
        lowering = (1 - raising) * float(np.interp(self.drift, _LOWERING_DRIFTS, (1, 0)))
        raw, share = self.estimate(RAW), min(_SHARES[method][1], self._evidence())
        moved = raising * share * self.groups @ self._supported_change()
        estimate = raw + moved + lowering * (self.estimate(CAUTIOUS) - raw)
        return estimate, method if raising else CAUTIOUS if lowering else RAW

    def _evidence(self) -> float:
        """From 0 to 1: how clearly the sample shows a new mix, and would have shown drift."""
        reference, size = self.experience.reference, len(self.scores)
        usual = size * reference.shares
        excess = reference.calibrate(self.scores).sum(0) - usual
        surprise = np.abs(excess) / np.sqrt(1 + usual + usual**2 / reference.support)
        shifted = np.interp(surprise.max(), _SHIFTED, (0.5, 1))
        return float(
            shifted if self.experience.detector else shifted * min(size / _LARGE_SAMPLE, 1) ** 0.5
        )

    def _supported_change(self) -> np.ndarray:
        """The correction, by class, as far as each taxon's own predictions bear it out.

        Unchecked, it can explain drift by hundreds of a taxon that the model never named. What it
        may not move stays where it was, so the total is kept.
        """
        change = self._corrected.estimate - self._corrected.decided - self._raw
        most = (self._raw + 0.5) / np.maximum(self.experience.recall, _LEAST_RECALL) - self._raw
        gains, losses = np.clip(change, 0, most), np.maximum(-change, 0)
        return gains - losses * gains.sum() / max(losses.sum(), 1e-9)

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
