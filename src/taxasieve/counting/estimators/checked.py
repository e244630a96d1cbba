"""Estimators for a sample in the pool of an audit, from an expert's random checks."""

from dataclasses import dataclass

import numpy as np

from taxasieve.counting.audits.survey import RandomSample
from taxasieve.counting.estimators.interface import Estimate
from taxasieve.counting.estimators.interval import Interval, count_limits, log_odds
from taxasieve.counting.estimators.label_shift import remainder
from taxasieve.counting.estimators.sample import Sample

AUDIT, RECALIBRATED = "audit", "recalibrated"
# A taxon is common from this estimate, and limits are far wider from this many times.
_COMMON, _FAR_WIDER = 5, 1.3


@dataclass(frozen=True)
class Recalibrated:
    """Adds up (N, labels) `posteriors` that were refitted to the checks of the whole pool.

    `sharpened` is their form for estimates, and `spread` how far each row's log odds may still be
    off. `picked` marks the individuals that a person chose by hand since the draw. Those are no
    random sample, so the rest is estimated with and without them, and the limits span both.
    """

    posteriors: np.ndarray
    sharpened: np.ndarray
    spread: np.ndarray
    picked: np.ndarray

    def _rests(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Each row's undecided individuals, estimated without and with the `picked` ones."""
        free = sample.undecided | self.picked
        both = remainder(self.sharpened[free], sample.predicted[free], sample.decided[free])
        return sample.members @ self.sharpened[sample.undecided].sum(0), sample.members @ both

    def estimate(self, sample: Sample) -> Estimate:
        rest, members, (first, second) = sample.undecided, sample.members, self._rests(sample)
        odds, known = log_odds(self.posteriors[rest] @ members.T), members @ sample.validated
        low, high = count_limits(odds, self.spread, self.spread)
        interval = Interval(
            known + (first + second) / 2,
            known + np.maximum(low + np.minimum(second - first, 0), 0).round(),
            known + np.minimum(high + np.maximum(second - first, 0), rest.sum()).round(),
        )
        return Estimate.from_limits(RECALIBRATED, sample, interval, self.posteriors)


@dataclass(frozen=True)
class Survey:
    """Limits from the sample's own `checks` alone, with the `recalibrated` estimate inside them.

    They assume nothing, and so must allow for much that a few checks may have missed. Where that
    makes them far wider than the recalibrated limits, the common taxa get those instead, unless the
    checks deny them. They then reach at least to the checks' own estimate.
    """

    checks: RandomSample
    recalibrated: Recalibrated

    def estimate(self, sample: Sample) -> Estimate:
        known, size = sample.members @ sample.validated, len(sample.decided)
        own = self.checks.interval(known, size, int(sample.validated.sum()))
        pooled = self.recalibrated.estimate(sample).interval
        estimate = np.clip(pooled.estimate, own.low, own.high)
        common = (estimate == pooled.estimate) & (estimate >= _COMMON)
        method, low, high = AUDIT, own.low, own.high
        if (high - low)[common].sum() > _FAR_WIDER * (pooled.high - pooled.low)[common].sum():
            method = RECALIBRATED
            low = np.where(common, np.minimum(pooled.low, own.estimate.round()), low)
            high = np.where(common, np.maximum(pooled.high, own.estimate.round()), high)
        interval = Interval(estimate, low, high)
        return Estimate.from_limits(method, sample, interval, self.recalibrated.posteriors)
