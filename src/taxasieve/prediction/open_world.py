"""How many of a sample's individuals are of no known class, and which they probably are.

Some images of every class look strange, and drift makes all of them a little stranger. So only the
excess counts. Among the individuals that were given one name, novelty is taken as a mixture of that
name's usual distribution, which drift may have moved, and that of a new taxon. The posterior of the
mixture is tabulated on a grid. The constants were chosen with `benchmarks.open_world.counts --dev`,
and on stream invertebrates with classes left out.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from taxasieve.store.validation import Validation

# The normal distribution function, as a table, since `predict` does without SciPy.
_SCORES = np.linspace(-6, 6, 1201)
_CHANCES = np.array([NormalDist().cdf(each) for each in _SCORES])
# Novelty is a rank among some hundred images, so it says nothing of rarer ones than this.
_RAREST = 0.0025
_EDGES, _STRAY = np.linspace(-2.4, 2.6, 21), 1e-4
# A name's own mean gets half the say with this many validation individuals.
_MEAN_PRIOR, _LEAST_SPREAD = 3, 0.6
# A class that was hardly learnt looks this much stranger, and half that with so many examples.
_IF_UNLEARNT, _HALF_LEARNT = 2.5, 4

# All further distances are in standard deviations of the normal score within a name.
# Drift moves a whole sample by about 0.1 +- 0.3, and each name by this much beside that.
_STANDARD = np.linspace(-2.5, 2.5, 9)
_DRIFTS, _SHIFTS = 0.1 + 0.3 * _STANDARD, np.arange(-1.5, 2.01, 0.35)
_OWN_SHIFT = 0.33
# A strange new taxon lies about this far above the mean of all names, and at least so far above its
# own name's. Its offsets from there, and its spread, follow.
_STRANGE, _LEAST_STRANGE = 2.0, 1.0
_STRANGE_OFFSETS, _STRANGE_SPREAD = np.array([-0.7, 0, 0.7]), 0.55
# One that resembles a known class lies only this far above its name's mean, and spreads as that.
_ALIKE_OFFSETS = np.array([0.3, 0.8, 1.4])
_KIND_PRIOR = np.array([0.12, 0.16, 0.12, 0.2, 0.22, 0.18])
# The new taxa's share of a name. In some samples hardly any name has one, and in some most have.
_SHARES = np.array([0, 0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1])
_INVADED, _INVASION_PRIOR = np.array([[0.03], [0.3], [0.7]]), np.array([0.35, 0.45, 0.2])
_IF_INVADED = np.array([0] + [1] * 8 + [1.5]) / 9.5
# The odds of that grow with a name's count over its usual one, up to this many times.
_MOST_RISE = 10
# The distributions are not quite normal, so a name's individuals count as this many at most.
_MOST_EVIDENCE = 40
# The quantiles of a name's new individuals that `Unfamiliar` has.
_LEVELS = np.array([0.025, 0.5, 0.95])


def normal_scores(novelty: np.ndarray) -> np.ndarray:
    """Novelty in standard deviations of the validation images."""
    return np.interp(np.clip(novelty, _RAREST, 1 - _RAREST), _CHANCES, _SCORES)


class Unfamiliar(NamedTuple):
    """Each individual's `chance` of being of no known class, and how many of each name are.

    `fewest`, `likely` and `most` are (classes) quantiles, beside the `mean`. `shift` is how much
    more novel the sample is than its names lead one to expect, beyond chance.
    """

    chance: np.ndarray
    fewest: np.ndarray
    likely: np.ndarray
    most: np.ndarray
    mean: np.ndarray
    shift: float


@dataclass(frozen=True)
class OpenWorld:
    """The `means` and the `spread` of the validation individuals' `normal_scores`, by name."""

    means: np.ndarray
    spread: float
    # Each name's usual share of the individuals.
    shares: np.ndarray
    # (classes, shifts, bins) for known individuals, and (classes, kinds, bins) for new ones.
    known: np.ndarray
    new: np.ndarray
    # (classes, drifts, shifts): the prior of a name's shift, which its mean's own error widens.
    shifts: np.ndarray

    @classmethod
    def of(cls, validation: Validation) -> "OpenWorld":
        scores, classes = normal_scores(validation.looks[:, 0]), validation.scores.shape[1]
        named = validation.scores.argmax(1)
        sums, sizes = (np.bincount(named, each, classes) for each in (scores, None))
        usual = scores.mean() + _IF_UNLEARNT / (1 + validation.examples / _HALF_LEARNT)
        means = (sums + _MEAN_PRIOR * usual) / (sizes + _MEAN_PRIOR)
        spread = max(float(np.std(scores - means[named])), _LEAST_SPREAD)
        far = np.maximum(scores.mean() + _STRANGE * spread, means + _LEAST_STRANGE * spread)
        strange = _binned(far[:, None] + spread * _STRANGE_OFFSETS, spread * _STRANGE_SPREAD)
        alike = _binned(means[:, None] + spread * _ALIKE_OFFSETS, spread)
        shares = np.bincount(named, validation.weights, classes)
        variances = _OWN_SHIFT**2 + 1 / (sizes[:, None, None] + _MEAN_PRIOR)
        shifts = np.exp(-((_SHIFTS - _DRIFTS[:, None]) ** 2) / variances / 2)
        return cls(
            means,
            spread,
            shares / shares.sum(),
            _binned(means[:, None] + spread * _SHIFTS, spread),
            np.concatenate([strange, alike], axis=1),
            shifts / shifts.sum(2, keepdims=True),
        )

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The log chance of each bin, and the share of new individuals in it.

        Both are (classes, shifts x kinds x shares, bins).
        """
        shares = _SHARES[:, None].astype(np.float32)
        new = shares * self.new.astype(np.float32)[:, None, :, None]
        mixed = new + (1 - shares) * self.known.astype(np.float32)[:, :, None, None]
        shape = len(mixed), -1, mixed.shape[-1]
        return np.log(mixed).reshape(shape), (new / mixed).reshape(shape)

    def judge(
        self,
        novelty: np.ndarray,
        predicted: np.ndarray,
        weights: np.ndarray | None = None,
        counted: np.ndarray | None = None,
    ) -> Unfamiliar:
        """Judge one sample. The `weights` of the images of one individual add up to 1.

        The quantiles are of those that are `counted`. The evidence must be the whole sample, since
        what a review leaves over is stranger than the rest.
        """
        scores = normal_scores(novelty)
        names, codes = np.unique(predicted, return_inverse=True)
        bins, width = np.searchsorted(_EDGES, scores), len(_EDGES) + 1
        counts, open_counts = (
            np.bincount(codes * width + bins, each, len(names) * width).reshape(-1, width)
            for each in (weights, weights if counted is None else counted)
        )
        logs, is_new = (each[names] for each in self._tables)
        sizes = counts.sum(1)
        tempered = (counts / (1 + sizes[:, None] / _MOST_EVIDENCE)).astype(np.float32)
        rise = (sizes + 1) / (sizes.sum() * self.shares[names] + 1)
        posterior = _posterior(logs @ tempered[..., None], self.shifts[names], rise)
        numbers = (is_new @ open_counts.astype(np.float32)[..., None])[..., 0]
        order = np.argsort(numbers, axis=1)
        reached = np.take_along_axis(posterior, order, 1).cumsum(1) >= _LEVELS[:, None, None]
        found, rows = np.zeros((len(_LEVELS) + 1, len(self.means))), np.arange(len(names))
        found[:-1, names] = numbers[rows, order[rows, reached.argmax(2)]]
        found[-1, names] = (posterior * numbers).sum(1)
        chance = (posterior[:, None] @ is_new)[codes, 0, bins]
        excess = np.average(scores - self.means[predicted], weights=weights)
        shift = max(excess - self.spread / np.sqrt(sizes.sum()), 0)
        fewest, likely, most, mean = found
        return Unfamiliar(chance, fewest, likely, most, mean, float(shift))


def _binned(means: np.ndarray, spread: float) -> np.ndarray:
    """The chance of each bin between the `_EDGES`, as a further axis."""
    below = np.interp((_EDGES - means[..., None]) / spread, _SCORES, _CHANCES)
    return np.diff(below, prepend=0, append=1) + _STRAY


def _posterior(logs: np.ndarray, shifts: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """From each name's log likelihoods. They share the sample's drift, and how invaded it is."""
    logs = logs.reshape(len(logs), len(_SHIFTS), len(_KIND_PRIOR), len(_SHARES)).astype(float)
    likelihood = np.exp(logs - logs.max((1, 2, 3), keepdims=True)) * _KIND_PRIOR[:, None]
    odds = _INVADED / (1 - _INVADED) * rise.clip(max=_MOST_RISE)[:, None, None]
    shares = (odds * _IF_INVADED + (_SHARES == 0)) / (odds + 1)
    # (name, drift, invasion)
    evidence = shifts @ likelihood.sum(2) @ shares.mT
    shared = np.log(evidence).sum(0) - _STANDARD[:, None] ** 2 / 2 + np.log(_INVASION_PRIOR)
    shared = np.exp(shared - shared.max())
    prior = shifts.mT @ (shared / shared.sum() / evidence) @ shares
    return np.asarray(likelihood * prior[:, :, None], np.float32).reshape(len(logs), -1)
