"""Trains a classifier or a detector, and the further heads that answer held-out images."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from taxasieve.core import progress
from taxasieve.core.errors import log
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.calibration.held_out import FoldAnswers, HeldOut, calibrate, collect
from taxasieve.training.classifier import fit_classifier, with_validation_learnt
from taxasieve.training.config import Config
from taxasieve.training.data.folds import Fold, plan_folds
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import flagged
from taxasieve.training.detectors.fitting import fit_detector, is_cross_fitted, with_every_example
from taxasieve.training.detectors.unseen import withhold_in_turn
from taxasieve.training.model import FixedTrunks, TrainedModel
from taxasieve.training.overlap import pretrained_on
from taxasieve.training.recipes import changed
from taxasieve.training.trainer import Trainer

# On a large data set, the heads of the folds get this fraction of the schedule, within reason.
_SHORTENING, _FEWEST_EPOCHS = 5, 4


def fit(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None,
    like: FixedTrunks | None = None,
) -> TrainedModel:
    if config.detector.targets:
        return fit_detector(trainer, config, subsets, like)
    return fit_classifier(trainer, config, subsets, importance, like)


def fit_and_test(
    trainer: Trainer, config: Config, subsets: np.ndarray, importance: Mapping[str, float] | None
) -> tuple[TrainedModel, HeldOut]:
    """The model, and the held-out answers that calibrate and judge it."""
    images, model = trainer.image_set, fit(trainer, config, subsets, importance)
    networks = [*model.networks.answering, *filter(None, [model.networks.gate])]
    said = [warning for each in networks for warning in each.trunk.warnings()]
    model = replace(model, warnings=list(dict.fromkeys([*said, *model.warnings])))
    for warning in model.warnings:
        log.warning(warning)
    like, brief = _template(trainer, config, subsets, model), _brief(config)

    def fit_head(own: np.ndarray) -> TrainedModel:
        return fit(trainer, brief, own, importance, like)

    targets = list(dict.fromkeys(config.detector.targets))
    unfit = pretrained_on(images.items, config) | flagged(images.items, "assumed")
    folds = plan_folds(images.items, subsets, config.seed, unfit)
    answered = list(_answer_folds(fit_head, folds, images, targets))
    if targets:
        model = replace(
            model, unseen=withhold_in_turn(images, targets, subsets, fit_head, config.seed)
        )
    model = finished(first := model, trainer, config, subsets, importance)
    # Each subset is answered by itself, as the saved model answers the test.
    own = [((first if each == VAL else model).answers, subsets == each) for each in set(subsets)]
    held = collect(own, model.rule, answered)
    truth = images.codes(model.classes, len(model.classes) - 1 if config.detector.targets else -1)
    return model, calibrate(held, images, truth, subsets, config.precision)


def finished(
    model: TrainedModel,
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None = None,
) -> TrainedModel:
    """The model as it is saved, once the validation images have set its thresholds."""
    if not learns_validation(config, subsets):
        return model
    if config.detector.targets:
        return with_every_example(model, trainer, config, subsets)
    return with_validation_learnt(model, trainer, config, subsets, importance)


def learns_validation(config: Config, subsets: np.ndarray) -> bool:
    """Whether the saved model's heads learn from the validation images too.

    Without test images, its report is about those. The papers' recipes stay as they were published.
    """
    if not np.isin((VAL, TEST), subsets).all():
        return False
    if config.detector.targets:
        return is_cross_fitted(config)
    return all(each.design != "plain" for each in config.networks)


def _brief(config: Config) -> Config:
    """The shortened settings of the folds' heads."""
    shorter = {n: max(1, getattr(config.head, n) // _SHORTENING) for n in ("epochs", "max_steps")}
    shorter["epochs"] = max(shorter["epochs"], min(config.head.epochs, _FEWEST_EPOCHS))
    shorter["min_steps"] = max(1, config.head.min_steps // 2)
    # They answer as the model does, if its views are cached already.
    views = min(config.views, config.head.views) if config.network.entry.spares_views else 1
    return changed(config, {"views": views, "head": shorter})


def _template(
    trainer: Trainer, config: Config, subsets: np.ndarray, model: TrainedModel
) -> FixedTrunks:
    """A fine-tuned trunk has seen the held-out labels, so a frozen one stands in for it."""
    frozen = [m.trunk for m in model.networks.members if not m.trunk.settings.fine_tuning.epochs]
    trunks = frozen[:1] or [trainer.pretrained(config.network, config, subsets)]
    look = config.second_look
    second = trainer.pretrained(look, config, subsets) if look else None
    acceptance = model.rule.acceptance if model.cross_fitted else None
    return FixedTrunks(model.classes, trunks, model.background, second, acceptance)


def _answer_folds(
    fit_head: Callable[[np.ndarray], TrainedModel],
    folds: Sequence[Fold],
    images: ImageSet,
    targets: list[str],
) -> Iterator[FoldAnswers]:
    """Each fold with its validation and held-out rows, and the answers of its own head for them."""
    if not folds:
        return
    is_target = images.codes(targets) >= 0
    with progress.task("Testing on held-out images", len(folds)) as advance:
        for fold in folds:
            learnt = is_target[fold.subsets == TRAIN]
            if not targets or 0 < learnt.sum() < len(learnt):
                rows = np.flatnonzero(np.isin(fold.subsets, (VAL, TEST)))
                with progress.hidden():
                    answers = fit_head(fold.subsets).answers(rows)
                yield FoldAnswers(fold, rows, answers)
            advance(1)
