"""Trains and calibrates a many-class model on one split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from taxasieve.prediction.model_folder import Cascade, SecondLook
from taxasieve.prediction.second_look import dissent_of, lead_of, seen_together
from taxasieve.store.pooling import mean_scores
from taxasieve.training.calibration.probabilities import fit_scale
from taxasieve.training.calibration.specimens import sure_lead
from taxasieve.training.config import THESIS_AUGMENTATION, Config, Schedule
from taxasieve.training.data import sampling
from taxasieve.training.data.splits import TRAIN, VAL
from taxasieve.training.data.subsets import as_predict_names
from taxasieve.training.heads.discriminant import discriminant_share
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.losses import ClassLoss
from taxasieve.training.heads.outputs import WeightedHead, as_they_are
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.model import (
    FixedTrunks,
    Networks,
    TrainedModel,
    TrainedNetwork,
    complete_rule,
    fit_networks,
    views_for,
    whole_specimens,
)
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import FrozenTrunk

# Of the validation answers that a second look would change, this share gets it.
_CHANGES_BY_A_SECOND_LOOK = 0.97
FEWEST_TO_SPARE, _MOST_TO_SPARE = 100, 5000
_FEWEST_CHANGES, _USUAL_DISSENT = 10, 0.9
_SECOND_WEIGHTS, _ANY_LEAD = (0.35, 0.5, 0.65, 0.8, 0.9), 1e9


def fit_classifier(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None = None,
    like: FixedTrunks | None = None,
) -> TrainedModel:
    """Learn from the TRAIN rows and calibrate on the VAL rows.

    With `like`, only heads are trained, for its classes and on its trunks.
    """
    train, val = np.flatnonzero(subsets == TRAIN), np.flatnonzero(subsets == VAL)
    classes = like.classes if like else sorted(trainer.image_set.items["label"][train].unique())
    truth = trainer.image_set.codes(classes)
    networks = _fit_heads(trainer, config, subsets, train, classes, importance, like)
    if config.network.entry.spares_views:
        networks = _sparing_views(networks, val, config.network.entry.changes_by_views)
    networks = _sparing_the_second_look(networks, val, truth)
    evidence = networks.evidence(val)
    sizes = np.bincount(truth[train], minlength=len(classes)).clip(1)
    offsets = -config.prior_strength * np.log(sizes)
    scale = fit_scale(evidence.scores + offsets, truth[val])
    rule = complete_rule(evidence, truth[val], config.precision, scale, scale * offsets)
    return TrainedModel(classes, networks, rule)


def with_validation_learnt(
    model: TrainedModel,
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    importance: Mapping[str, float] | None,
) -> TrainedModel:
    """New heads from the TRAIN and the VAL rows, with the cascade and calibration of the `model`.

    They differ from its heads only by some more images, as the folds' heads do by fewer.
    """
    known = trainer.image_set.codes(model.classes) >= 0
    rows = np.flatnonzero(np.isin(subsets, (TRAIN, VAL)) & known)
    trunks, second = [each.trunk for each in model.networks.members], model.networks.second
    like = FixedTrunks(model.classes, trunks, second=second.trunk if second else None)
    networks = _fit_heads(trainer, config, subsets, rows, model.classes, importance, like)
    # With more images, the heads may have met fewer kinds of view.
    views = networks.cascade.model_dump(include={"views", "order"})
    cascade = model.networks.cascade.model_copy(update=views)
    return replace(model, networks=replace(networks, cascade=cascade))


def _fit_heads(
    trainer: Trainer,
    config: Config,
    subsets: np.ndarray,
    train: np.ndarray,
    classes: list[str],
    importance: Mapping[str, float] | None,
    like: FixedTrunks | None,
) -> Networks:
    """Networks that have learnt from the rows `train`, and spend all their work on every image."""
    truth = trainer.image_set.codes(classes)
    worth = [importance.get(name, 1.0) for name in classes] if importance else None
    continued = config.sampling == "oversample-continued"
    task = _task(
        train, truth, len(classes), worth, config, "none" if continued else config.sampling
    )
    last = _task(train, truth, len(classes), worth, config, "oversample") if continued else task

    def finished(trunk: FrozenTrunk, head: Head, share: float) -> TrainedNetwork:
        if continued:
            schedule = Schedule(epochs=max(1, config.head.epochs * 2 // 3), rate=3e-4)
            head = trainer.train_head(trunk, last, config, head, schedule)
        shares, beside = share * np.eye(len(classes)), discriminant_share(last, config)
        weighted = [WeightedHead(head, as_they_are, (1 - beside) * shares)]
        if beside:
            discriminant = trainer.discriminant(trunk, last, config, head)
            weighted.append(WeightedHead(discriminant, as_they_are, beside * shares))
        return TrainedNetwork(trunk, weighted, task.rows[:: trainer.familiar_stride], config.seed)

    learnt = fit_networks(trainer, task, config, subsets, like)
    members = [finished(*each, 1 / len(learnt)) for each in learnt]
    cascade = Cascade(views=views_for(config, task.originals, config.views))
    order = config.network.entry.view_order
    if views_for(config, task.originals, len(order)) == len(order):
        cascade.order = order
    if config.second_look is None:
        return Networks(members, cascade)
    cascade.second_look = SecondLook(lead=_ANY_LEAD, weight=0.5)
    if like and like.second:
        second = finished(like.second, trainer.train_head(like.second, task, config), 1.0)
    else:
        second = finished(*trainer.learn(config.second_look, task, config, subsets), 1.0)
    return Networks(members, cascade, second=second)


def _sparing_the_second_look(networks: Networks, val: np.ndarray, truth: np.ndarray) -> Networks:
    """Weigh the second network, and show it only the images whose answer it could change."""
    if networks.second is None or len(val := val[truth[val] >= 0]) < FEWEST_TO_SPARE:
        return networks
    val = whole_specimens(networks.images, val, _MOST_TO_SPARE)

    def with_look(look: SecondLook | None) -> Networks:
        return replace(networks, cascade=networks.cascade.model_copy(update={"second_look": look}))

    first, second = (
        with_look(look).evidence(val).scores
        for look in (None, SecondLook(lead=_ANY_LEAD, weight=1.0))
    )

    def surprise(weight: float) -> float:
        scores = first + weight * (second - first)
        logs = log_softmax(fit_scale(scores, truth[val]) * scores, axis=1)
        return -float(logs[np.arange(len(val)), truth[val]].sum())

    weight = min(_SECOND_WEIGHTS, key=surprise)
    both = first + weight * (second - first)
    look = SecondLook(lead=_lead_of_changes(first, both), weight=weight)
    together = seen_together(as_predict_names(networks.images, val))
    if (sure := sure_lead(networks.second(val, 0)[0], together)) is not None:
        several = np.bincount(together) > 1
        before, after = (mean_scores(together, each)[several] for each in (first, both))
        enough = several.sum() >= FEWEST_TO_SPARE
        look.specimen_lead = _lead_of_changes(before, after) if enough else _ANY_LEAD
        look.sure_lead = weight * sure
        answers = mean_scores(together, both).argmax(1)[together]
        look.dissent = float(np.quantile(dissent_of(first, answers), _USUAL_DISSENT))
    return with_look(look)


def _lead_of_changes(before: np.ndarray, after: np.ndarray) -> float:
    """The lead below which nearly all those answers are that the second look changes."""
    leads = lead_of(before[before.argmax(1) != after.argmax(1)])
    # Few changes seldom show the highest leads, so about a standard error is added.
    margin = 1 + 2 / np.sqrt(max(len(leads), _FEWEST_CHANGES))
    if len(leads) < _FEWEST_CHANGES:  # These tell little, so at least half get the look.
        return float(max(margin * leads.max(initial=0), np.median(lead_of(before))))
    return float(margin * np.quantile(leads, _CHANGES_BY_A_SECOND_LOOK))


def _sparing_views(networks: Networks, val: np.ndarray, share: float) -> Networks:
    """Give further views only to the images whose answer they could change."""
    if networks.cascade.views == 1 or len(val) < FEWEST_TO_SPARE:
        return networks
    val = val[:: -(-len(val) // _MOST_TO_SPARE)]
    every = Cascade(views=networks.cascade.views, order=networks.cascade.order)
    mean, first = (replace(networks, cascade=x).evidence(val).scores for x in (every, Cascade()))
    changed = first.argmax(1) != mean.argmax(1)
    if not changed.any():
        return networks
    lead = float(np.quantile(lead_of(first[changed]), share))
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
