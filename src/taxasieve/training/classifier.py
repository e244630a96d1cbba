"""Trains and calibrates a many-class model on one split."""

from collections.abc import Mapping

import numpy as np
import torch

from taxasieve.core.config import THESIS_AUGMENTATION, Config, Schedule
from taxasieve.stats import sampling
from taxasieve.stats.calibration import fit_scale
from taxasieve.stats.splits import TRAIN, VAL
from taxasieve.stores.model import Cascade
from taxasieve.training import losses
from taxasieve.training.fitted import Fitted, FittedMember, Networks, complete_rule
from taxasieve.training.lessons import Lesson
from taxasieve.training.readout import Classes, Voice
from taxasieve.training.workbench import Learnt, Workbench


def fit_classifier(
    bench: Workbench,
    config: Config,
    sides: np.ndarray,
    importance: Mapping[str, float] | None = None,
    like: Fitted | None = None,
) -> Fitted:
    """Learn from the TRAIN rows and calibrate on the VAL rows.

    With `like`, only a head is trained, for that model's classes and on its first trunk.
    """
    train, val = np.flatnonzero(sides == TRAIN), np.flatnonzero(sides == VAL)
    classes = like.classes if like else sorted(bench.corpus.items["label"][train].unique())
    truth = bench.corpus.codes(classes)
    worth = [importance.get(name, 1.0) for name in classes] if importance else None
    continued = config.sampling == "oversample-continued"
    lesson = _lesson(
        train, truth, len(classes), worth, config, "none" if continued else config.sampling
    )
    if like:
        trunk = like.networks.members[0].trunk
        learnt = [Learnt(trunk, bench.train_head(trunk, lesson, config))]
    else:
        learnt = [
            bench.learn(n, lesson, config, sides) for n in (config.network, *config.companions)
        ]
    members = []
    for trunk, head in learnt:
        if continued:
            again = _lesson(train, truth, len(classes), worth, config, "oversample")
            schedule = Schedule(epochs=max(1, config.head.epochs * 2 // 3), rate=3e-4)
            head = bench.train_head(trunk, again, config, head, schedule)
        voice = Voice(head, Classes(), torch.eye(len(classes)) / len(learnt))
        familiar = lesson.rows[:: bench.familiar_stride]
        members.append(FittedMember(trunk, [voice], familiar, config.seed))
    networks = Networks(members, Cascade(views=config.views))
    evidence = networks.evidence(val)
    lift = -config.prior_strength * np.log(
        np.bincount(truth[train], minlength=len(classes)).clip(1)
    )
    scale = fit_scale(evidence.scores + lift, truth[val])
    rule = complete_rule(evidence, truth[val], config.precision, scale, scale * lift)
    return Fitted(classes, networks, rule)


def _lesson(
    train: np.ndarray,
    truth: np.ndarray,
    classes: int,
    importance: list[float] | None,
    config: Config,
    resampling: str,
) -> Lesson:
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
    return Lesson(
        rows=rows,
        answers=truth[rows],
        outputs=classes,
        originals=len(originals),
        copy_augment=THESIS_AUGMENTATION,
        loss=losses.configured(config.loss, counts, importance),
    )
