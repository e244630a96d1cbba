"""Each individual's odds of being misnamed, in the light of the rest of its sample.

A sample holds only some of a model's taxa. So a doubtful individual is more probably of a taxon
that its neighbours show than the only one of another. The mix has a Dirichlet prior, and each
individual is judged by the expected counts of all the others (zero-order collapsed variational
Bayes: Asuncion and others 2009). The constants were chosen with `benchmarks.assessment.indices
--dev`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from taxasieve.counting.estimators.label_shift import UNDECIDED

_ROUNDS, _TINY = 8, 1e-7
# The prior's weight, in individuals a taxon, is this many times the best of these.
_EVENER, _WEIGHTS = 1.5, np.geomspace(0.1, 10, 12)
# The evidence is raised to this power, and the odds of a wrong name are then so many times as high.
_POWER, _WRONG = 1.15, 2.0
# The chance of being unfamiliar is made for upper limits, and is mostly far too high. This is added
# to its log odds, and the second number for each unit of drift up to the third.
_NEW, _NEW_PER_DRIFT, _MOST_DRIFT = -4.6, 2.6, 0.8
# A model may well know every taxon of a sample, however large. The chance that it does not is this,
# and rises by the second number for each unit of drift.
_OPEN, _OPEN_PER_DRIFT = 0.4, 1.3
_USUAL_DOUBT, _LEAST_DOUBT, _UNFAMILIAR = 0.2, 0.03, (0.01, 0.98)
# From these odds of being unfamiliar, an individual is probably new whatever else is known.
_CLEAR = 12
# Under drift, the mix can explain a whole common taxon away, or invent one. So a taxon's count then
# stays between these multiples of the model's own, give or take so many individuals.
_HELD, _SLACK, _HOLDING_ROUNDS = (0.7, 1.5), 2, 4
# The odds that an individual in full doubt is of a class that validation never met.
_UNLEARNT = 0.003


def unlearnt(scores: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """(N, classes) odds: any doubtful individual may be of a class with few `examples`."""
    return np.outer(_UNLEARNT * (1 - scores.max(1)), 1 / (1 + examples) ** 2).astype(np.float32)


def chance_of_any_new(new: np.ndarray, drift: float) -> float:
    """It is at least that of the individual with the highest `new_odds`."""
    return min(max(_OPEN + _OPEN_PER_DRIFT * drift, float(new.max() / (1 + new.max()))), 1)


def new_odds(unfamiliar: np.ndarray, scores: np.ndarray, drift: float) -> np.ndarray:
    """Of being of a taxon that the model lacks, from `Unfamiliar.chance` and the model's doubt."""
    odds = 1 / (1 - unfamiliar.clip(*_UNFAMILIAR)) - 1
    doubt = (1 - scores.max(1) + _LEAST_DOUBT) / _USUAL_DOUBT
    logs = _NEW + _NEW_PER_DRIFT * min(drift, _MOST_DRIFT)
    return np.asarray(odds * doubt * np.exp(logs) + (odds / _CLEAR) ** 4)


@dataclass(frozen=True)
class Evidence:
    """(N, labels) `chances` that hold at the mix `shares`, which is 0 for a label that they lack.

    `new` is each individual's odds of being of none of those labels, if the sample holds any that
    are. `open` is the chance that it does.
    """

    chances: np.ndarray
    shares: np.ndarray
    new: np.ndarray
    open: float
    # On how many individuals the model was tested.
    examples: float
    # From `unlearnt`. They are no evidence, so they must not add up to a taxon among neighbours.
    further: np.ndarray | None = None
    # The model's own label of each, and from 0 to 1 how far drift forbids correcting their counts.
    predicted: np.ndarray | None = None
    distrust: float = 0.0


@dataclass(frozen=True)
class Odds:
    """Each individual's likeliest label, and the odds of another label and of a new taxon.

    `instead` (N, labels) shares out the former. A decided individual has the odds that it would
    have if only the others were decided.
    """

    name: np.ndarray
    wrong: np.ndarray
    new: np.ndarray
    instead: np.ndarray

    @classmethod
    def of(cls, evidence: Evidence, decided: np.ndarray) -> "Odds":
        known, given, rows = evidence.shares > 0, decided != UNDECIDED, np.arange(len(decided))
        shares = evidence.shares[known].astype(np.float32)
        likelihood = (evidence.chances[:, known] / shares + _TINY) ** np.float32(_POWER)
        answers = decided[given, None] == np.flatnonzero(known)
        found, kept = _normalised(likelihood * shares), (1 / (1 + evidence.new)).astype(np.float32)
        unchecked, raw = kept * ~given, None
        if evidence.distrust and evidence.predicted is not None:
            raw = np.bincount(evidence.predicted, unchecked, len(known))[known]
        for _ in range(_ROUNDS):
            counted = found * kept[:, None]
            counted[given] = answers
            counts = counted.sum(0)
            found = _normalised(likelihood * ((counts - counted).clip(0) + _prior(counts)))
            if raw is not None:
                found += evidence.distrust * (_held(found, unchecked, raw) - found)
        instead = np.zeros(evidence.chances.shape, np.float32)
        instead[:, known] = found
        name = instead.argmax(1)
        if evidence.further is not None:
            instead[:, : evidence.further.shape[1]] += evidence.further * instead.max(1)[:, None]
        top, instead[rows, name] = instead[rows, name], 0
        return cls(
            name,
            _WRONG * instead.sum(1) / top,
            evidence.new.astype(np.float32),
            _normalised(instead),
        )


def _held(chances: np.ndarray, weights: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """Rescale each label's chances until their weighted sum is near enough to its `raw` count."""
    least, most = _HELD[0] * (raw - _SLACK), _HELD[1] * raw + _SLACK
    for _ in range(_HOLDING_ROUNDS):
        counts = weights @ chances + _TINY
        chances = _normalised(chances * (counts.clip(least, most) / counts).astype(np.float32))
    return chances


def _normalised(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights / np.maximum(weights.sum(1, keepdims=True), 1e-30))


def _prior(counts: np.ndarray) -> float:
    """The parameter of a symmetric Dirichlet that suits these counts. Even ones get a large one."""
    counts, whole = counts.round(), len(counts) * _WEIGHTS
    fits = (gammaln(counts + _WEIGHTS[:, None]) - gammaln(_WEIGHTS[:, None])).sum(1)
    return float(
        _EVENER * _WEIGHTS[(fits + gammaln(whole) - gammaln(whole + counts.sum())).argmax()]
    )
