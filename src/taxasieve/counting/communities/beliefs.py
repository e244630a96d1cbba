"""What is believed of the individuals of one piece, once an expert's answers have had their say.

Mistakes come together: if one individual with a name is wrong, its namesakes may well be. So the
`Odds` of a wrong name and of a new taxon each have an unknown factor for every name in a sample,
and those scatter about factors that all samples share. Their posteriors are tabulated on a grid.
The constants were chosen with `benchmarks.assessment.indices --dev`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from taxasieve.counting.communities.odds import Evidence, Odds
from taxasieve.counting.estimators.label_shift import UNDECIDED

# The logs of the two factors, and their standard deviations: shared by all, and of one name.
_NEW, _WRONG = np.arange(-5.0, 10), np.arange(-2.0, 6)
_SHARED, _OWN = (1.3, 0.5), (1.8, 0.7)
GRID = len(_NEW), len(_WRONG)
_FACTORS = np.exp(np.stack(np.meshgrid(_NEW, _WRONG, indexing="ij")).reshape(2, -1), dtype="f4")
# A look-alike can take over a name however sure the model is. So the highest factors add these
# odds, and have at least this chance.
_ADDED = (_FACTORS / np.exp([[7.5], [4.3]], dtype="f4")) ** 3
_TAKEN_OVER = 3e-4
# What the answers under a name showed in other samples has half the say from this many samples.
_OTHER_SAMPLES = 4
# A new individual is of a kind that an expert has named. Each answer under its own name in its
# sample weighs 1, and these are the weights of: any in its sample, and all that other samples had.
_IN_SAMPLE, _ELSEWHERE = 0.2, 1.5
# The weight of kinds that nobody has named.
_UNNAMED = 1.0
# Whole kinds of individual can be mistaken for a taxon that is absent, which shows more often than
# the odds say. So the chance that all of one name are wrong is raised to this power.
_ALL_WRONG = 0.7
# That chance is at least this, times `_alarms` to this power.
_UNMET, _FADING = 0.6, 1.5
# Strays gather in a few taxa. Each label draws them by a gamma factor, whose shape is this plus the
# individuals that it has.
GATHERED = 0.25
RIGHT, WRONG, NEW = range(3)


def _scatter(spreads: tuple[float, float], least: float = 0) -> np.ndarray:
    """The chance of going from each place on the grid to each other."""
    steps = (
        softmax(-(((values - values[:, None]) / spread) ** 2) / 2, axis=1).clip(least)
        for values, spread in zip((_NEW, _WRONG), spreads, strict=True)
    )
    return np.kron(*(each / each.sum(1, keepdims=True) for each in steps))


def outcomes(wrong: np.ndarray, new: np.ndarray) -> np.ndarray:
    """(3, individuals, grid): the chances of `RIGHT`, `WRONG` and `NEW`, from their odds."""
    known = 1 / (1 + new[:, None] * _FACTORS[0] + _ADDED[0])
    right = known / (1 + wrong[:, None] * _FACTORS[1] + _ADDED[1])
    return np.array([right, known - right, 1 - known], np.float32)


@dataclass(frozen=True)
class Answers:
    """The answers in one piece that are fair evidence: they were asked for, and not picked by eye.

    `fit` (labels, grid) is their log likelihood under each name, and `instead` (labels, labels)
    counts the labels that were given in its place.
    """

    fit: np.ndarray
    instead: np.ndarray

    @classmethod
    def of(cls, odds: Odds, known: np.ndarray, decided: np.ndarray, fair: np.ndarray) -> "Answers":
        names, given = odds.name[fair], decided[fair]
        kinds = np.select([given == names, known[given]], [RIGHT, WRONG], NEW)
        chances = outcomes(odds.wrong[fair], odds.new[fair])[kinds, np.arange(len(kinds))]
        fit, instead = np.zeros((len(known), _FACTORS.shape[1])), np.zeros((len(known),) * 2)
        np.add.at(fit, names, np.log(chances + 1e-9))
        np.add.at(instead, (names, given), kinds != RIGHT)
        return cls(fit, instead)

    @property
    def names(self) -> np.ndarray:
        return np.flatnonzero(self.fit.any(1))


class Lessons:
    """What the answers in all samples say of the shared factors, and of the new kinds."""

    def __init__(self, labels: int) -> None:
        self._own = _scatter(_OWN, _TAKEN_OVER)
        self._fit = np.log(_scatter(_SHARED)[np.abs(np.log(_FACTORS)).sum(0).argmin()] + 1e-300)
        self._by_name: list[tuple[np.ndarray, np.ndarray]] = []
        # In how many samples each label was given in the place of each name.
        self.instead = np.zeros((labels, labels))

    def add(self, answers: Answers) -> None:
        fit = answers.fit[names := answers.names]
        self._fit += np.log(softmax(fit, axis=1) @ self._own.T + 1e-300).sum(0)
        self._by_name.append((names, fit))
        self.instead += answers.instead > 0

    @cached_property
    def _prior(self) -> np.ndarray:
        return np.asarray(softmax(self._fit) @ self._own)

    def _posteriors(self, fit: np.ndarray) -> np.ndarray:
        return np.asarray(softmax(np.log(self._prior) + fit, axis=1))

    @cached_property
    def _seen(self) -> np.ndarray:
        seen = np.zeros((len(self.instead), len(self._prior)))
        for names, fit in self._by_name:
            seen[names] += self._posteriors(fit)
        return seen

    def factors(self, answers: Answers) -> np.ndarray:
        """(labels, grid): the posteriors in one sample, once all `answers` have been added."""
        others = self._seen.copy()
        others[answers.names] -= self._posteriors(answers.fit[answers.names])
        prior = others.clip(0) + _OTHER_SAMPLES * self._prior
        return np.asarray(softmax(np.log(prior) + answers.fit, axis=1))


@dataclass(frozen=True)
class Beliefs:
    """The `rows` of a piece that are undecided, with their `odds`, beside its `validated` counts.

    There is one more label than the piece has, for all kinds that nobody has named. For each name,
    `factors` is the posterior on the grid, and `kinds` shares out its new individuals.
    """

    rows: np.ndarray
    odds: Odds
    validated: np.ndarray
    factors: np.ndarray
    kinds: np.ndarray
    # As in `Evidence`.
    open: float
    examples: float

    @classmethod
    def of(
        cls, evidence: Evidence, decided: np.ndarray, fair: np.ndarray, lessons: Lessons
    ) -> "Beliefs":
        odds, known = Odds.of(evidence, decided), evidence.shares > 0
        answers, rest = Answers.of(odds, known, decided, fair), decided == UNDECIDED
        validated = np.bincount(decided[~rest], minlength=len(known) + 1)
        # An individual is more probably what its namesakes proved to be.
        names, proved = odds.name[rest], answers.instead * known
        instead = (odds.instead[rest] + proved[names]) / (1 + proved.sum(1))[names, None]
        elsewhere = lessons.instead * ~known
        once = (elsewhere.sum(0) == 1).sum() + 1
        elsewhere += elsewhere.sum(0) / max(elsewhere.sum(), 1)
        named = answers.instead + _IN_SAMPLE * (validated[:-1] > 0)
        named = named * ~known + _ELSEWHERE * elsewhere / (elsewhere.sum(1, keepdims=True) + 1)
        # By Good and Turing, kinds that were met once show how many were never met.
        unnamed = _UNNAMED * (once / (1 + (lessons.instead * ~known).sum())) ** 0.5
        kinds = np.c_[named, np.full(len(named), unnamed)]
        return cls(
            np.flatnonzero(rest),
            Odds(names, odds.wrong[rest], odds.new[rest], np.pad(instead, ((0, 0), (0, 1)))),
            validated,
            lessons.factors(answers),
            kinds / kinds.sum(1, keepdims=True),
            1 if (lessons.instead.sum(0) + validated[:-1])[~known].any() else evidence.open,
            evidence.examples,
        )

    @cached_property
    def _by_name(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        odds, chances = self.odds, np.zeros((3, len(self.rows)))
        all_wrong, no_strays = np.ones((2, len(self.validated)))
        for name in np.unique(odds.name):
            own, factors = odds.name == name, self.factors[name]
            each = outcomes(odds.wrong[own], odds.new[own])
            chances[:, own] = each @ factors
            all_wrong[name] = (1 - each[RIGHT]).prod(0) @ factors
            strays = each[WRONG].T @ odds.instead[own] + np.outer(
                each[NEW].sum(0), self.kinds[name]
            )
            no_strays *= factors @ np.exp(-strays)
        chances[RIGHT] += (1 - self.open) * chances[NEW]
        chances[NEW] *= self.open
        no_strays[-1] += (1 - self.open) * (1 - no_strays[-1])
        return chances, all_wrong, no_strays

    @property
    def all_wrong(self) -> np.ndarray:
        """For each label, the chance that neither a person nor the model has rightly given it."""
        named = np.bincount(self.odds.name, self._by_name[0][RIGHT], len(self.validated))
        wrong = np.maximum(self._by_name[1] ** _ALL_WRONG, _UNMET * self._alarms(named) ** _FADING)
        return np.asarray(wrong * (self.validated == 0))

    @property
    def no_strays(self) -> np.ndarray:
        """For each label, the chance that no individual of it goes under another name."""
        strays = -np.log(self._by_name[2][:-1] + 1e-300)
        named = np.maximum((1 + strays / GATHERED) ** -GATHERED, self._alarms(strays))
        return np.asarray(np.r_[named, self._by_name[2][-1] ** _ALL_WRONG])

    def _alarms(self, counts: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far these may be false alarms too rare for validation to meet."""
        alarms = len(self.rows) / self.examples + 1e-9
        return np.asarray(alarms / (alarms + counts))

    @cached_property
    def chances(self) -> np.ndarray:
        """(rows, labels + 1)."""
        (right, wrong, new), names = self._by_name[0].astype(np.float32), self.odds.name
        found = wrong[:, None] * self.odds.instead + new[:, None] * self.kinds[names].astype("f4")
        found[np.arange(len(names)), names] += right
        return np.asarray(found)
