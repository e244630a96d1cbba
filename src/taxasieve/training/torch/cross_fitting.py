"""Fits a classifier or a detector, and scores its training images without having seen them."""

from collections.abc import Mapping

import numpy as np

from taxasieve.prediction.cascade import Answers
from taxasieve.training.config import Config
from taxasieve.training.recipes import changed
from taxasieve.training.splits import TEST, TRAIN, UNUSED, Grouping
from taxasieve.training.torch.classifier import fit_classifier
from taxasieve.training.torch.detector import fit_detector
from taxasieve.training.torch.model import TrainedModel
from taxasieve.training.torch.trainer import Trainer

_FOLDS = 3
# The heads of the folds only rank doubtful labels, so they get this fraction of the schedule.
_SHORTENING = 5


def fit(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None,
    like: TrainedModel | None = None,
) -> TrainedModel:
    if config.detector.targets:
        return fit_detector(trainer, config, subsets, like)
    return fit_classifier(trainer, config, subsets, importance, like)


def out_of_fold(
    trainer: Trainer, config: Config, subsets: np.ndarray, groups: Grouping, model: TrainedModel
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
    train = np.flatnonzero(subsets == TRAIN)
    within = Grouping(
        groups.labels[train], np.unique(groups.specimens[train], return_inverse=True)[1]
    )
    pieces, rest = [], np.ones(len(subsets), bool)
    for fold in within.folds(_FOLDS, 0, config.seed):
        held = train[fold == TEST]
        if len(held):
            without = subsets.copy()
            without[held], rest[held] = UNUSED, False
            pieces.append((held, fit(trainer, brief, without, None, model).answers(held)))
    if rest.any():
        pieces.append((np.flatnonzero(rest), model.answers(np.flatnonzero(rest))))
    order = np.argsort(np.concatenate([rows for rows, _ in pieces]))
    columns = zip(*(answers for _, answers in pieces), strict=True)
    return Answers(*(np.concatenate(column)[order] for column in columns))
