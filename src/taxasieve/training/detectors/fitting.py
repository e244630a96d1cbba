"""Trains a detector on one split: a few targets against everything else."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit

from taxasieve.core import progress
from taxasieve.core.errors import listing
from taxasieve.prediction.model_folder import Cascade, DecisionRule
from taxasieve.store.items import OTHER
from taxasieve.store.pooling import INDIVIDUAL
from taxasieve.training.calibration import probabilities
from taxasieve.training.calibration.thresholds import targets_needed
from taxasieve.training.config import Config
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import flagged, grouping
from taxasieve.training.detectors import levels
from taxasieve.training.detectors.background import BackgroundChoice
from taxasieve.training.detectors.levels import CrossFitted, Judges
from taxasieve.training.detectors.problem import Problem, train_networks
from taxasieve.training.heads.outputs import WeightedHead
from taxasieve.training.model import (
    FixedTrunks,
    Networks,
    TrainedModel,
    TrainedNetwork,
    complete_rule,
)
from taxasieve.training.overlap import pretrained_on
from taxasieve.training.trainer import Trainer

_FOLDS = 5
# With this many validation individuals of the targets, more would hardly move the threshold.
_ENOUGH = 1000


def is_cross_fitted(config: Config) -> bool:
    """Whether other heads can set a detector's threshold.

    A fine-tuned trunk knows the labels that they would hold out, and the paper's method stays as it
    was published.
    """
    own = any(each.fine_tuning.epochs or each.design == "plain" for each in config.networks)
    return not own and config.detector.method != "outlier-exposure"


def fit_detector(
    trainer: Trainer, config: Config, subsets: np.ndarray, like: FixedTrunks | None = None
) -> TrainedModel:
    """Learn from the TRAIN rows, and set the threshold for the asked recall on held-out targets.

    The classes are the targets and then `other`. With `like`, only heads are trained, on its
    trunks and from the background that it kept, and no threshold is cross-fitted.
    """
    problem = Problem(trainer, config, subsets)
    if like is None:
        problem.require_examples()
    members = train_networks(problem, choices := problem.choices(like), like)
    val = np.flatnonzero(subsets == VAL)
    held = val[problem.truth[val] < len(problem.targets)]
    crossed = None if like else _cross_fitted(problem, choices, members, held)
    warnings = _too_few(problem, crossed.rows if crossed else held)
    judges = Judges(
        config.detector, held if len(held) else problem.examples, problem.truth, crossed
    )
    networks = Networks(members, Cascade())
    if like is None:
        networks = levels.add_views(networks, views := problem.views(choices), judges)
        if 0 < config.detector.gate_size < config.network.size:
            networks = levels.add_gate(networks, _train_gate(problem), judges, val)
            # Making up for what the gate loses moves the threshold, and the band must follow it.
            networks = levels.add_views(networks, views, judges)
    acceptance, reachable = judges.acceptance(networks)
    if like and like.acceptance is not None:
        acceptance = like.acceptance
    if not reachable:
        warnings.append(
            f"A recall of {config.detector.recall:g} is out of reach, because the targets are "
            "mistaken for each other too often. The threshold accepts that share of them as some "
            "target. Merge the targets that look alike, or label more of them."
        )
    rows = np.union1d(val, judges.rows)
    evidence = networks.evidence(rows)
    scale, bias = probabilities.fit_detector(evidence.scores, problem.truth[rows])
    rule = complete_rule(evidence, problem.truth[rows], config.precision, scale, bias, acceptance)
    table = None if like else _weights(problem, choices, members, rule)
    classes = [*problem.targets, OTHER]
    return TrainedModel(classes, networks, rule, warnings, table, cross_fitted=bool(crossed))


def with_every_example(
    model: TrainedModel, trainer: Trainer, config: Config, subsets: np.ndarray
) -> TrainedModel:
    """New heads from the TRAIN and the VAL rows, with the gate and the levels of the `model`."""
    problem = Problem(trainer, config, np.where(subsets == VAL, TRAIN, subsets))
    trunks = [each.trunk for each in model.networks.members]
    like = FixedTrunks(model.classes, trunks, model.background)
    members = train_networks(problem, problem.choices(like), like)
    return replace(model, networks=replace(model.networks, members=members))


def _cross_fitted(
    problem: Problem,
    choices: list[BackgroundChoice],
    members: list[TrainedNetwork],
    val: np.ndarray,
) -> CrossFitted | None:
    """The scores of the TRAIN and VAL targets, by heads that never saw their specimen or sample.

    None where they would add nothing to the `val` targets.
    """
    config, items = problem.config, problem.trainer.image_set.items
    if not is_cross_fitted(config) or items[val].select(INDIVIDUAL.n_unique()).item() >= _ENOUGH:
        return None
    rows = np.flatnonzero(np.isin(problem.subsets, (TRAIN, VAL)))
    # The targets that a review added were found by a detector, so they are the easier ones.
    unfit = pretrained_on(items, config) | flagged(items, "assumed") | flagged(items, "added")
    fair = (problem.truth < len(problem.targets)) & (~unfit | (problem.subsets == VAL))
    folds = [rows[fold == TEST] for fold in grouping(items[rows]).folds(_FOLDS, 0, config.seed)]
    folds = [held for held in folds if fair[held].any()]
    if sum(fair[held].sum() for held in folds) <= len(val):
        return None
    kept = pl.DataFrame({"row": problem.others, "kept": np.any([x.kept for x in choices], axis=0)})
    like = FixedTrunks([], [each.trunk for each in members], kept)
    cascade, scores = Cascade(views=problem.views(choices)), []
    with progress.task("Setting the threshold", len(folds)) as advance:
        for held in folds:
            subsets = np.where(problem.subsets == VAL, TRAIN, problem.subsets)
            subsets[held] = VAL
            own = replace(problem, subsets=subsets)
            with progress.hidden():
                networks = Networks(train_networks(own, own.choices(like), like), cascade)
                scores.append(networks.evidence(held[fair[held]]).scores)
            advance(1)
    return CrossFitted(np.concatenate([held[fair[held]] for held in folds]), np.concatenate(scores))


def _train_gate(problem: Problem) -> TrainedNetwork:
    """The gate learns from the whole background, whatever the detector behind it keeps."""
    config = levels.gate_config(problem.config)
    team = list(range(len(problem.targets)))
    task, evidence = problem.task(team, np.ones(len(problem.others), bool), "background-taxa")
    trunk, head = problem.trainer.learn(config.network, task, config, problem.subsets)
    weighted = WeightedHead(head, evidence, np.eye(len(team)))
    return TrainedNetwork(trunk, [weighted], task.rows, config.seed)


def _too_few(problem: Problem, judges: np.ndarray) -> list[str]:
    """The images of one specimen pass or fail together, so they count as one."""
    specimens = problem.trainer.image_set.items[judges].select(INDIVIDUAL.n_unique()).item()
    recall, truth = problem.config.detector.recall, problem.truth[judges]
    needed, unit = targets_needed(recall), "images" if specimens == len(truth) else "specimens"
    if specimens < needed:
        source = (
            "" if len(truth) else " The threshold comes from training images, and is too strict."
        )
        return [
            f"A recall of {recall:g} needs at least {needed:,} held-out {unit} of the targets, "
            f"and there are {specimens:,}, so the real recall may be well below it.{source} "
            f"Label more target {unit}, or ask for a lower --recall."
        ]
    if unseen := [name for number, name in enumerate(problem.targets) if number not in truth]:
        return [f"The threshold was set without held-out images of {listing(unseen)}."]
    return []


def _weights(
    problem: Problem,
    choices: list[BackgroundChoice],
    members: list[TrainedNetwork],
    rule: DecisionRule,
) -> pl.DataFrame:
    """Each background image's weight, beside the target that it resembles most.

    Without phase 1, the weight is the detector's probability that the image is that target.
    """
    scores = Networks(members, Cascade()).evidence(problem.others).scores
    chances = expit(rule.scale * scores + np.asarray(rule.bias))
    tables = []
    for team, choice in zip(problem.teams, choices, strict=True):
        nearest = np.asarray(team)[scores[:, team].argmax(1)]
        probability = chances[np.arange(len(nearest)), nearest]
        columns = {
            "row": problem.others,
            "target": pl.Series(problem.targets).gather(nearest),
            "weight": probability if choice.weights is None else choice.weights,
            "kept": choice.kept,
            "probability": probability,
        }
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables)
