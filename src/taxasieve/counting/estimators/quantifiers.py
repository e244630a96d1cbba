"""The ways to count a sample without checks, and the guard that holds back the correction.

The correction for label shift moves individuals from some taxa to others. After drift it still
knows which taxa are overcounted, but no longer where the individuals belong: it piles them on
whichever taxon the changed images resemble. So lowering a count and raising one are trusted
separately. The constants were chosen on the validation images, with
benchmarks/counting/seasons.py and count_correction.py.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.counting.estimators.interface import Estimate, Estimator, Quantifier
from taxasieve.counting.estimators.interval import Interval
from taxasieve.counting.estimators.sample import ModelSample
from taxasieve.prediction.drift import sharpened

# Between these levels of drift, the trust in raising a count falls to 0; and that in lowering one.
_RAISING_DRIFTS, _LOWERING_DRIFTS = (0.15, 0.24), (0.7, 1.2)
# In a sample smaller than this, drift may go unseen.
_LARGE_SAMPLE = 500
# A taxon is raised to at most its raw count over its recall, which is taken to be at least this.
_LEAST_RECALL = 0.4
# If no taxon is this many standard deviations from its usual count, half the correction is noise.
_SHIFTED = (3.0, 4.0)


def _with_limits(method: str, sample: ModelSample, counts: np.ndarray) -> Estimate:
    """The doubt is about the sample and the model, so all these methods share their limits."""
    return Estimate.from_limits(method, sample, Interval(counts, *sample.limits), sample.posteriors)


@dataclass(frozen=True)
class Counted:
    """Takes the model at its word. `count` gives each class's number among the undecided.

    That is classify and count (Forman 2008), or its probabilistic form (Bella and others 2010).
    """

    name: str
    description: str
    count: Callable[[ModelSample], np.ndarray]

    def estimate(self, sample: ModelSample) -> Estimate:
        return _with_limits(self.name, sample, sample.by_row(self.count(sample)))


@dataclass(frozen=True)
class Corrected:
    """The raw count, with shares of the correction for label shift: `lowering` and `raising` it."""

    name: str
    description: str
    lowering: float
    raising: float

    def change(self, sample: ModelSample) -> np.ndarray:
        whole = sample.corrected_rows.estimate - sample.by_row(sample.raw)
        return np.where(whole < 0, self.lowering, self.raising) * whole

    def estimate(self, sample: ModelSample) -> Estimate:
        return _with_limits(self.name, sample, sample.by_row(sample.raw) + self.change(sample))


RAW = Counted("raw", "as the model named the images", lambda sample: sample.raw)
SUMMED = Counted(
    "summed",
    "by adding up the model's probabilities",
    lambda sample: sample.scores[sample.undecided].sum(0, float),
)
SHARPENED = Counted(
    "sharpened",
    "by adding up the model's sharpened probabilities",
    lambda sample: sharpened(sample.scores[sample.undecided]).sum(0, float),
)
CAUTIOUS = Corrected(
    "cautious",
    "by the model, with counts only ever lowered. The images have changed too much to say where "
    "the rest belong, so the estimates add up to less than the images",
    lowering=0.6,
    raising=0.0,
)
BLEND = Corrected("blend", "by the model, with half the correction for its known errors", 0.5, 0.5)
CORRECTED = Corrected("corrected", "by the model, corrected for its known errors", 1.0, 1.0)
QUANTIFIERS: dict[str, Quantifier] = {
    each.name: each for each in (RAW, SUMMED, SHARPENED, CAUTIOUS, BLEND, CORRECTED)
}


def trust_in_raising(drift: float) -> float:
    return float(np.interp(drift, _RAISING_DRIFTS, (1, 0)))


@dataclass(frozen=True)
class DriftGuard:
    """Takes no more of a correction than the sample's drift bears: at worst, none."""

    method: Corrected

    def estimate(self, sample: ModelSample) -> Estimate:
        raising = (self.method.raising > 0) * trust_in_raising(sample.drift)
        lowering = (1 - raising) * float(np.interp(sample.drift, _LOWERING_DRIFTS, (1, 0)))
        counts = sample.by_row(sample.raw)
        if raising:
            share = min(self.method.raising, _evidence_of_shift(sample))
            counts = counts + raising * share * sample.members @ _supported_change(sample)
        taken = self.method if raising else CAUTIOUS if lowering else RAW
        return _with_limits(taken.name, sample, counts + lowering * CAUTIOUS.change(sample))


def _evidence_of_shift(sample: ModelSample) -> float:
    """From 0 to 1: how clearly the sample shows a new mix, and would have shown drift."""
    reference, size = sample.errors.reference, len(sample.scores)
    usual = size * reference.shares
    excess = reference.calibrate(sample.scores).sum(0) - usual
    surprise = np.abs(excess) / np.sqrt(1 + usual + usual**2 / reference.support)
    shifted = float(np.interp(surprise.max(), _SHIFTED, (0.5, 1)))
    return shifted if sample.errors.detector else shifted * min(size / _LARGE_SAMPLE, 1) ** 0.5


def _supported_change(sample: ModelSample) -> np.ndarray:
    """The correction, by class, as far as each taxon's own predictions bear it out.

    Unchecked, it can explain drift by hundreds of a taxon that the model never named. What it may
    not move stays where it was, so the total is kept.
    """
    change = sample.corrected.estimate - sample.validated - sample.raw
    most = (sample.raw + 0.5) / np.maximum(sample.errors.recall, _LEAST_RECALL) - sample.raw
    gains, losses = np.clip(change, 0, most), np.maximum(-change, 0)
    return gains - losses * gains.sum() / max(losses.sum(), 1e-9)


def quantifier(name: str) -> Quantifier:
    if name not in QUANTIFIERS:
        raise TaxasieveError(
            f"There is no method '{name}'. Choose from {listing(QUANTIFIERS, 9)}, or leave it out "
            "to use the best for this model."
        )
    return QUANTIFIERS[name]


def by_default(chosen: str | None) -> Estimator[ModelSample]:
    """The method that a model's backtest has `chosen`, if any. A correction gets the guard."""
    method = quantifier(chosen) if chosen else CORRECTED
    return DriftGuard(method) if isinstance(method, Corrected) else method
