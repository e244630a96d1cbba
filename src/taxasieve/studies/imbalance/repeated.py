"""Scores and 95% intervals of methods that were trained afresh on each of several splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from taxasieve.evaluation.comparing.comparison import judged
from taxasieve.evaluation.scores import confusion, ranks
from taxasieve.evaluation.scores.answers import Answers
from taxasieve.evaluation.scores.confusion import ConfusionCounts
from taxasieve.evaluation.scores.curves import curves
from taxasieve.evaluation.scores.resampling import TAIL
from taxasieve.store.taxonomy import Taxonomy


def corrected_bounds(
    values: np.ndarray, overlap: float, least_spread: np.ndarray | float = 0
) -> np.ndarray:
    """(..., 2) corrected resampled t bounds of the mean of (splits, ...) values.

    mean ± t(J - 1) x s x sqrt(1 / J + overlap) for J splits, where `overlap` is the held-out size
    over the training size (Nadeau and Bengio 2003). Splits share images, so further splits cannot
    shrink the interval to nothing. s is the standard deviation, but at least `least_spread`.
    """
    splits = len(values)
    spread = np.maximum(values.std(axis=0, ddof=1), least_spread)
    half = special.stdtrit(splits - 1, 1 - TAIL) * spread * np.sqrt(1 / splits + overlap)
    return np.stack([values.mean(axis=0) - half, values.mean(axis=0) + half], axis=-1)


def rarest_quarter(sizes: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Mark the smallest quarter, rounded up, of the `tested` classes."""
    order = np.flatnonzero(tested)[np.argsort(sizes[tested], kind="stable")]
    return np.isin(np.arange(len(sizes)), order[: -(-len(order) // 4)])


class Outcome(NamedTuple):
    """One model's answers for one set of held-out items, without the bulk of its scores."""

    truth: np.ndarray
    predicted: np.ndarray
    average_precision: float
    specimens: int

    @classmethod
    def of(cls, answers: Answers) -> "Outcome":
        assert answers.scores is not None
        area = curves(answers.truth, answers.scores)[1].average_precision
        return cls(answers.truth, answers.predicted, area, len(np.unique(answers.specimens)))


@dataclass(frozen=True)
class Scoring:
    """Scores outcomes. `rare` (a mask) and `importance` have an entry for each of `classes`."""

    classes: list[str]
    rare: np.ndarray
    taxonomy: Taxonomy | None = None
    importance: np.ndarray | None = None

    def counts(self, outcome: Outcome) -> ConfusionCounts:
        return ConfusionCounts.of(outcome.truth, outcome.predicted, len(self.classes))

    def scores(self, outcome: Outcome) -> dict[str, float]:
        counts = self.counts(outcome)
        # Every method is averaged over the tested classes, whichever others it names.
        tested = counts.support > 0
        found: dict[str, Any] = confusion.headline(counts.take(tested))
        rare = counts.take(self.rare & tested)
        for name in ("precision", "recall", "f1"):
            found[f"rare_{name}"] = confusion.macro(confusion.METRICS[name], rare)
        if self.importance is not None:
            weights = self.importance * tested
            found["importance_weighted_f1"] = confusion.weighted_f1(counts, weights)
        if self.taxonomy is not None:
            costs = ranks.lcse_costs(self.taxonomy, self.classes, outcome.truth, outcome.predicted)
            found["lcse"] = costs.mean()
        found["average_precision"] = outcome.average_precision
        return {name: float(value) for name, value in found.items()}


def summarise(
    outcomes: Mapping[str, Sequence[Outcome]], reference: str, scoring: Scoring, overlap: float
) -> dict[str, dict[str, Any]]:
    """By method and score: the mean, its bounds, each split's value, and the paired `change`."""
    scores = {name: [scoring.scores(each) for each in own] for name, own in outcomes.items()}
    table: dict[str, dict[str, Any]] = {name: {} for name in outcomes}
    for key in scores[reference][0]:
        least = resolution(outcomes[reference], scoring.rare if key.startswith("rare_") else None)
        values = {name: np.array([each[key] for each in own]) for name, own in scores.items()}
        for name, own in values.items():
            low, high = corrected_bounds(own, overlap, least).clip(0, 1).tolist()
            row = {"mean": float(own.mean()), "low": low, "high": high, "splits": own.tolist()}
            if name != reference:
                row["change"] = paired(key, own - values[reference], overlap, least)
            table[name][key] = row
    return table


def resolution(outcomes: Sequence[Outcome], among: np.ndarray | None = None) -> float:
    """One specimen's share of a test, or of the classes marked in `among`.

    It is the least spread of a score, since a few small tests can agree exactly by chance.
    """
    shares = [1 if among is None else among[each.truth].mean() for each in outcomes]
    return 1 / max(1, float(np.mean(np.multiply(shares, [each.specimens for each in outcomes]))))


def paired(key: str, changes: np.ndarray, overlap: float, least: float) -> dict[str, Any]:
    """The mean of each split's change in the score `key`, and whether it exceeds noise."""
    return judged(key, float(changes.mean()), corrected_bounds(changes, overlap, least).clip(-1, 1))


def changed_classes(
    before: Sequence[Outcome], after: Sequence[Outcome], scoring: Scoring, overlap: float
) -> list[str]:
    """The classes whose F1 differs by more than noise."""
    old, new = ([scoring.counts(each) for each in own] for own in (before, after))
    changes = np.array([*map(confusion.f_beta, new)]) - np.array([*map(confusion.f_beta, old)])
    images = np.mean([each.support for each in old], axis=0)
    specimens = images / images.sum() / resolution(before)
    low, high = corrected_bounds(changes, overlap, 1 / np.maximum(specimens, 1)).T
    return [scoring.classes[code] for code in np.flatnonzero((low > 0) | (high < 0))]


def pooled(outcomes: Sequence[Outcome], scoring: Scoring) -> ConfusionCounts:
    """(classes,) counts, summed over the splits."""
    truth, predicted = (np.concatenate([each[place] for each in outcomes]) for place in (0, 1))
    return ConfusionCounts.of(truth, predicted, len(scoring.classes))
