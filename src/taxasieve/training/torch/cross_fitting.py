"""Trains a classifier or a detector, and the further heads that answer held-out images."""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import Context
from pathlib import Path

import numpy as np

from taxasieve.data import progress
from taxasieve.data.errors import log
from taxasieve.training.config import Config
from taxasieve.training.folds import Fold, plan_folds
from taxasieve.training.held_out import FoldAnswers, HeldOut, calibrate, collect
from taxasieve.training.image_set import ImageSet
from taxasieve.training.recipes import changed
from taxasieve.training.splits import TEST, TRAIN, VAL
from taxasieve.training.torch.classifier import fit_classifier
from taxasieve.training.torch.detector import fit_detector
from taxasieve.training.torch.model import Template, TrainedModel
from taxasieve.training.torch.trainer import Trainer

# On a large data set, the heads of the folds get this fraction of the schedule.
_SHORTENING = 5


def fit(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None,
    like: Template | None = None,
) -> TrainedModel:
    if config.detector.targets:
        return fit_detector(trainer, config, subsets, like)
    return fit_classifier(trainer, config, subsets, importance, like)


def fit_and_test(
    images: ImageSet,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None,
    cache: Path,
    threads: int,
) -> tuple[TrainedModel, HeldOut]:
    """The model, and the held-out answers that calibrate and judge it."""
    trainer = Trainer(images, cache, threads, reuse=bool(config.previous))
    model = fit(trainer, config, subsets, importance)
    for warning in model.warnings:
        log.warning(warning)
    folds = plan_folds(images.items, subsets, config.seed)
    answered = list(_answer_folds(trainer, config, subsets, importance, model, folds))
    held = collect(model.answers, model.rule, answered, len(subsets))
    truth = images.codes(model.classes, len(model.classes) - 1 if config.detector.targets else -1)
    return model, calibrate(held, truth, subsets, config.precision)


def _answer_folds(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None,
    model: TrainedModel,
    folds: Sequence[Fold],
) -> Iterator[FoldAnswers]:
    """Each fold with its validation and held-out rows, and the answers of its own head for them."""
    shorter = {n: max(1, getattr(config.head, n) // _SHORTENING) for n in ("epochs", "max_steps")}
    shorter["min_steps"] = max(1, config.head.min_steps // 2)
    brief = changed(config, {"views": 1, "head": shorter})
    # A fine-tuned trunk has seen the held-out labels, so a frozen one stands in for it.
    frozen = [m.trunk for m in model.networks.members if not m.trunk.settings.fine_tuning.epochs]
    untuned = changed(config, {"network": {"fine_tuning": {"epochs": 0}}}).network
    trunk = frozen[0] if frozen else trainer.pretrained(untuned, config, subsets)
    like = Template(model.classes, trunk, model.background)
    is_target = trainer.image_set.codes(list(config.detector.targets)) >= 0

    def answer(fold: Fold) -> FoldAnswers:
        rows = np.flatnonzero(np.isin(fold.subsets, (VAL, TEST)))
        head = fit(trainer, brief, fold.subsets, importance, like)
        return FoldAnswers(fold, rows, head.answers(rows))

    with progress.task("Testing on held-out images", len(folds)) as advance:
        for fold in folds:
            learnt = is_target[fold.subsets == TRAIN]
            if not config.detector.targets or 0 < learnt.sum() < len(learnt):
                # An empty context has no progress display.
                yield Context().run(answer, fold)
            advance(1)
