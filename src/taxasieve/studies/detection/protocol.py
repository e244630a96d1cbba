"""The open-world test of Walker and Orenstein 2021: novel classes, and a background that shifts.

Classes are numbered from 0, and -1 is unlabelled background. In `truth` and `predicted`, the
targets are numbered from 0 and background is the number after the last.
"""

from typing import NamedTuple

import numpy as np

from taxasieve.evaluation.scores import confusion
from taxasieve.training.data import sampling
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED

# Novel images to one target.
RATIOS = (1, 10, 50, 400)
SCORES = ("accuracy", "macro_f1", "macro_f1_targets", "recall", "false_alarms_per_1000")
SIMULATED_DAYS = 30
# On a simulated day, each class's abundance is multiplied by exp(N(0, this squared)).
_DAILY_SPREAD = 1.5
_TARGETS_A_DAY = 0.75
_FEWEST_DAYS = 4


class Periods(NamedTuple):
    """The images whose background is trained on, and those whose background is tested by day."""

    early: np.ndarray
    late: np.ndarray


class Layout(NamedTuple):
    """Each image's subset, and whether its class is novel. Novel images are all tested."""

    subsets: np.ndarray
    novel: np.ndarray


def periods(days: np.ndarray) -> Periods | None:
    """The first and last calendar year; within one year, the first 60% of the days and the rest.

    None unless nine in ten images have a date, on at least four different days.
    """
    distinct = np.unique(days[~np.isnat(days)])
    if np.isnat(days).mean() > 0.1 or len(distinct) < _FEWEST_DAYS:
        return None
    years = days.astype("datetime64[Y]")
    first, last = distinct[[0, -1]].astype("datetime64[Y]")
    # A few days on one side of New Year are not a year of their own.
    if first < last and min(len(np.unique(days[years == y])) for y in (first, last)) > 1:
        return Periods(years == first, years == last)
    middle = distinct[round(0.6 * len(distinct))]
    return Periods(days < middle, days >= middle)


def lay_out(
    labels: np.ndarray,
    subsets: np.ndarray,
    targets: np.ndarray,
    novel: np.ndarray,
    when: Periods | None,
    cap: int,
    rng: np.random.Generator,
) -> Layout:
    """Adapt an ordinary split. Targets keep their subsets, up to `cap` images each (0: all)."""
    subsets = subsets.copy()
    is_target, is_novel = np.isin(labels, targets), np.isin(labels, novel)
    if when is not None:
        subsets[~is_target & when.early & (subsets == TEST)] = TRAIN
        subsets[~is_target & ~when.early] = UNUSED
        subsets[~is_target & when.late] = TEST
    if cap:
        rows = np.flatnonzero(is_target)
        subsets[np.delete(rows, sampling.capped(labels[rows], cap, rng))] = UNUSED
    subsets[is_novel] = TEST
    return Layout(subsets, is_novel)


def scores(matrices: np.ndarray) -> dict[str, float]:
    """`SCORES` of (cases, truth, predicted) counts, averaged over the cases."""
    tp = np.diagonal(matrices, axis1=1, axis2=2)
    counts = confusion.ConfusionCounts.from_errors(tp, matrices.sum(1) - tp, matrices.sum(2) - tp)
    targets, background = counts.take(np.s_[:, :-1]), counts.take(np.s_[:, -1])
    values = (
        confusion.accuracy(counts),
        confusion.macro(confusion.f_beta, counts),
        confusion.macro(confusion.f_beta, targets),
        confusion.recall(targets.pooled()),
        1000 * confusion.ratio(background.fn, background.support),
    )
    return {name: float(value.mean()) for name, value in zip(SCORES, values, strict=True)}


def at_ratio(
    truth: np.ndarray,
    predicted: np.ndarray,
    targets: int,
    novel_per_target: int,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Score targets among novel images, which are the background of `truth`.

    The targets are dealt, class by class, into as many folds as the ratio needs, and each fold
    meets all novel images. Those are weighted to make the ratio exact, which matters where there
    are too few targets for 1:1 or too few novel images for 1:400.
    """
    novel = truth == targets
    rows = rng.permutation(np.flatnonzero(~novel))
    rows = rows[np.argsort(truth[rows], kind="stable")]
    count = int(np.clip(round(novel_per_target * len(rows) / novel.sum()), 1, len(rows)))
    each_novel = confusion.matrix(truth[novel], predicted[novel], targets + 1) / novel.sum()
    cases = [
        confusion.matrix(truth[fold], predicted[fold], targets + 1)
        + novel_per_target * len(fold) * each_novel
        for fold in (rows[start::count] for start in range(count))
    ]
    return scores(np.stack(cases))


def under_shift(
    truth: np.ndarray,
    predicted: np.ndarray,
    targets: int,
    groups: np.ndarray,
    simulate: bool,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Score each day's background together with a random 75% of the targets.

    `groups` are the images' days. With `simulate` they are their classes instead, and a day is
    the whole background with each class's share multiplied by a log-normal factor.
    """
    others, rows = truth == targets, np.flatnonzero(truth < targets)
    names, group = np.unique(groups[others], return_inverse=True)
    answers = np.zeros((len(names), targets + 1))
    np.add.at(answers, (group, predicted[others]), 1)
    if simulate:
        answers = rng.lognormal(0, _DAILY_SPREAD, (SIMULATED_DAYS, len(names))) @ answers
        answers *= others.sum() / answers.sum(1, keepdims=True)
    cases = np.zeros((len(answers), targets + 1, targets + 1))
    for case, day in zip(cases, answers, strict=True):
        drawn = rng.permutation(rows)[: max(1, round(_TARGETS_A_DAY * len(rows)))]
        case += confusion.matrix(truth[drawn], predicted[drawn], targets + 1)
        case[-1] = day
    return scores(cases)
