"""Trains and calibrates a many-class model on one split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from taxasieve.prediction.cascade import lead_of
from taxasieve.prediction.model_folder import Cascade
from taxasieve.training.calibration.probabilities import fit_scale
from taxasieve.training.config import THESIS_AUGMENTATION, Config, Schedule
from taxasieve.training.data import sampling
from taxasieve.training.data.splits import TRAIN, VAL
from taxasieve.training.heads.losses import ClassLoss
from taxasieve.training.heads.outputs import WeightedHead, as_they_are
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.model import (
    FixedTrunk,
    Networks,
    TrainedModel,
    TrainedNetwork,
    complete_rule,
    fit_networks,
    views_for,
)
from taxasieve.training.trainer import Trainer

# Of the validation answers that all views together would change, this share gets further views.
_CHANGES_CAUGHT = 0.97
_FEWEST_TO_SPARE, _MOST_TO_SPARE = 100, 5000


def fit_classifier(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None = None,
    like: FixedTrunk | None = None,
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
    learnt = fit_networks(trainer, task, config, subsets, like)
    members = []
    for trunk, head in learnt:
        if continued:
            again = _task(train, truth, len(classes), worth, config, "oversample")
            schedule = Schedule(epochs=max(1, config.head.epochs * 2 // 3), rate=3e-4)
            head = trainer.train_head(trunk, again, config, head, schedule)
        weighted = WeightedHead(head, as_they_are, np.eye(len(classes)) / len(learnt))
        familiar = task.rows[:: trainer.familiar_stride]
        members.append(TrainedNetwork(trunk, [weighted], familiar, config.seed))
    networks = Networks(members, Cascade(views=views_for(config, task.originals, config.views)))
    if config.network.entry.spares_views:
        networks = _sparing_views(networks, val)
    evidence = networks.evidence(val)
    sizes = np.bincount(truth[train], minlength=len(classes)).clip(1)
    offsets = -config.prior_strength * np.log(sizes)
    scale = fit_scale(evidence.scores + offsets, truth[val])
    rule = complete_rule(evidence, truth[val], config.precision, scale, scale * offsets)
    return TrainedModel(classes, networks, rule)


def _sparing_views(networks: Networks, val: np.ndarray) -> Networks:
    """Give further views only to the images whose answer they could change."""
    if networks.cascade.views == 1 or len(val) < _FEWEST_TO_SPARE:
        return networks
    val = val[:: -(-len(val) // _MOST_TO_SPARE)]
    mean, first = (
        replace(networks, cascade=c).evidence(val).scores for c in (networks.cascade, Cascade())
    )
    changed = first.argmax(1) != mean.argmax(1)
    if not changed.any():
        return networks
    lead = float(np.quantile(lead_of(first[changed]), _CHANGES_CAUGHT))
    return replace(networks, cascade=networks.cascade.model_copy(update={"lead": lead}))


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
        loss=ClassLoss.of(config.loss, counts, importance),
        importance=importance,
    )
