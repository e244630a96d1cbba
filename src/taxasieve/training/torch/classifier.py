"""Trains and calibrates a many-class model on one split."""

from collections.abc import Mapping

import numpy as np
import torch

from taxasieve.prediction.model_folder import Cascade
from taxasieve.training import sampling
from taxasieve.training.calibration import fit_scale
from taxasieve.training.config import THESIS_AUGMENTATION, Config, Schedule
from taxasieve.training.splits import TRAIN, VAL
from taxasieve.training.torch import losses
from taxasieve.training.torch.model import (
    Networks,
    Template,
    TrainedModel,
    TrainedNetwork,
    complete_rule,
)
from taxasieve.training.torch.outputs import Classes, WeightedHead
from taxasieve.training.torch.tasks import TrainingTask
from taxasieve.training.torch.trainer import Trainer, TrunkAndHead


def fit_classifier(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None = None,
    like: Template | None = None,
) -> TrainedModel:
    """Learn from the TRAIN rows and calibrate on the VAL rows.

    With `like`, only a head is trained, for its classes and on its trunk.
    """
    train, val = np.flatnonzero(subsets == TRAIN), np.flatnonzero(subsets == VAL)
    classes = like.classes if like else sorted(trainer.image_set.items["label"][train].unique())
    truth = trainer.image_set.codes(classes)
    worth = [importance.get(name, 1.0) for name in classes] if importance else None
    continued = config.sampling == "oversample-continued"
    task = _task(
        train, truth, len(classes), worth, config, "none" if continued else config.sampling
    )
    if like:
        trunk = like.trunk
        learnt = [TrunkAndHead(trunk, trainer.train_head(trunk, task, config))]
    else:
        learnt = [
            trainer.learn(n, task, config, subsets) for n in (config.network, *config.companions)
        ]
    members = []
    for trunk, head in learnt:
        if continued:
            again = _task(train, truth, len(classes), worth, config, "oversample")
            schedule = Schedule(epochs=max(1, config.head.epochs * 2 // 3), rate=3e-4)
            head = trainer.train_head(trunk, again, config, head, schedule)
        weighted = WeightedHead(head, Classes(), torch.eye(len(classes)) / len(learnt))
        familiar = task.rows[:: trainer.familiar_stride]
        members.append(TrainedNetwork(trunk, [weighted], familiar, config.seed))
    networks = Networks(members, Cascade(views=config.views))
    evidence = networks.evidence(val)
    lift = -config.prior_strength * np.log(
        np.bincount(truth[train], minlength=len(classes)).clip(1)
    )
    scale = fit_scale(evidence.scores + lift, truth[val])
    rule = complete_rule(evidence, truth[val], config.precision, scale, scale * lift)
    return TrainedModel(classes, networks, rule)


def _task(
    train: np.ndarray,
    truth: np.ndarray,
    classes: int,
    importance: list[float] | None,
    config: Config,
    resampling: str,
) -> TrainingTask:
    rng = np.random.default_rng(config.seed)
    labels = truth[train]
    mean = sampling.mean_class_size(labels)
    originals = train[sampling.capped(labels, mean, rng)] if resampling == "undersample" else train
    copies = (
        train[sampling.duplicates_up_to(labels, mean, rng)]
        if resampling == "oversample"
        else train[:0]
    )
    rows = np.r_[originals, copies]
    counts = np.bincount(truth[rows], minlength=classes)
    return TrainingTask(
        rows=rows,
        answers=truth[rows],
        outputs=classes,
        originals=len(originals),
        copy_augment=THESIS_AUGMENTATION,
        loss=losses.configured(config.loss, counts, importance),
        importance=importance,
    )
