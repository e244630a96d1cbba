"""Fits a classifier or a detector, and scores its training images without having seen them."""

from collections.abc import Mapping

import numpy as np

from taxasieve.core.config import Config
from taxasieve.core.recipes import changed
from taxasieve.inference.cascade import Answers
from taxasieve.stats.splits import TEST, TRAIN, UNUSED, Grouping
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.detector import fit_detector
from taxasieve.training.fitted import Fitted
from taxasieve.training.workbench import Workbench

_FOLDS = 3
# The heads of the folds only rank doubtful labels, so they get this fraction of the schedule.
_SHORTENING = 5


def fit(
    bench: Workbench,
    config: Config,
    sides: np.ndarray,
    importance: Mapping[str, float] | None,
    like: Fitted | None = None,
) -> Fitted:
    if config.detector.targets:
        return fit_detector(bench, config, sides, like)
    return fit_classifier(bench, config, sides, importance, like)


def out_of_fold(
    bench: Workbench, config: Config, sides: np.ndarray, groups: Grouping, fitted: Fitted
) -> Answers:
    """An answer for every row. A training row's comes from a head that was trained without it.

    The model itself has learnt its training labels, wrong ones included. The images of classes too
    small to hold out get its answers all the same.
    """
    head = {
        name: max(1, getattr(config.head, name) // _SHORTENING) for name in ("epochs", "max_steps")
    }
    head["min_steps"] = max(1, config.head.min_steps // 2)
    brief = changed(config, {"views": 1, "head": head})
    train = np.flatnonzero(sides == TRAIN)
    within = Grouping(
        groups.labels[train], np.unique(groups.specimens[train], return_inverse=True)[1]
    )
    pieces, rest = [], np.ones(len(sides), bool)
    for fold in within.folds(_FOLDS, 0, config.seed):
        held = train[fold == TEST]
        if len(held):
            without = sides.copy()
            without[held], rest[held] = UNUSED, False
            pieces.append((held, fit(bench, brief, without, None, fitted).answers(held)))
    if rest.any():
        pieces.append((np.flatnonzero(rest), fitted.answers(np.flatnonzero(rest))))
    order = np.argsort(np.concatenate([rows for rows, _ in pieces]))
    columns = zip(*(answers for _, answers in pieces), strict=True)
    return Answers(*(np.concatenate(column)[order] for column in columns))
