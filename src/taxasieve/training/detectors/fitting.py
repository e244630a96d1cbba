"""Trains a detector on one split: a few targets against everything else."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.prediction.model_folder import Cascade, DecisionRule
from taxasieve.store.items import OTHER
from taxasieve.store.pooling import INDIVIDUAL
from taxasieve.training.calibration import probabilities
from taxasieve.training.calibration.thresholds import targets_needed
from taxasieve.training.config import Config
from taxasieve.training.data import sampling
from taxasieve.training.data.splits import TRAIN, UNUSED, VAL
from taxasieve.training.data.subsets import flagged
from taxasieve.training.detectors import background, levels
from taxasieve.training.detectors.background import BackgroundChoice, at_random, balanced, by_weight
from taxasieve.training.heads.outputs import (
    Reading,
    WeightedHead,
    against_background,
    against_other_targets,
    as_they_are,
)
from taxasieve.training.heads.tasks import BACKGROUND, OutlierExposure, TrainingTask, WeightLearning
from taxasieve.training.model import (
    FixedTrunks,
    Networks,
    TrainedModel,
    TrainedNetwork,
    complete_rule,
    fit_networks,
    views_for,
)
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import FrozenTrunk

# Beside the whole background, each target is repeated until it is this large a share of it.
_TARGET_SHARE = 0.05


def fit_detector(
    trainer: Trainer, config: Config, subsets: np.ndarray, like: FixedTrunks | None = None
) -> TrainedModel:
    """Learn from the TRAIN rows, and set the threshold for the asked recall on the VAL rows.

    The classes are the targets and then `other`. With `like`, only heads are trained, on its
    trunks and from the background that it kept.
    """
    problem = _Problem(trainer, config, subsets)
    if like is None:
        problem.require_examples()
    count = len(problem.targets)
    teams = (
        [[each] for each in range(count)] if config.detector.per_target else [list(range(count))]
    )
    choices = [problem.choose(team, like) for team in teams]
    members = _train(problem, teams, choices, like)

    val = np.flatnonzero(subsets == VAL)
    judged = val[problem.truth[val] < count]
    specimens = trainer.image_set.items[judged].select(INDIVIDUAL.n_unique()).item()
    warnings = _too_few(problem.truth[judged], specimens, problem.targets, config.detector.recall)
    if len(judged) == 0:
        judged = problem.examples
    networks = Networks(members, Cascade())
    if like is None:
        images = len(problem.examples) + max(choice.kept.sum() for choice in choices)
        views = views_for(config, images, config.detector.views)
        networks = levels.add_views(networks, views, config.detector, judged, problem.truth)
        if 0 < config.detector.gate_size < config.network.size:
            gate = _train_gate(problem)
            networks = levels.add_gate(networks, gate, config.detector, judged, val, problem.truth)
            # Making up for what the gate loses moves the threshold, and the band must follow it.
            networks = levels.add_views(networks, views, config.detector, judged, problem.truth)
    acceptance, reachable = levels.acceptance(networks, config.detector, judged, problem.truth)
    if not reachable:
        warnings.append(
            f"A recall of {config.detector.recall:g} is out of reach, because the targets are "
            "mistaken for each other too often. The threshold accepts that share of them as some "
            "target. Merge the targets that look alike, or label more of them."
        )
    rows = np.union1d(val, judged)
    evidence = networks.evidence(rows)
    scale, bias = probabilities.fit_detector(evidence.scores, problem.truth[rows])
    rule = complete_rule(evidence, problem.truth[rows], config.precision, scale, bias, acceptance)
    table = None if like else _weights(problem, teams, choices, members, rule)
    return TrainedModel([*problem.targets, OTHER], networks, rule, warnings, table)


@dataclass(frozen=True)
class _Problem:
    """What a detector can learn from. A team is the target numbers that one head looks for."""

    trainer: Trainer
    config: Config
    subsets: np.ndarray

    @cached_property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(self.config.detector.targets))

    @cached_property
    def truth(self) -> np.ndarray:
        """Each row's target number; background comes after the last."""
        return self.trainer.image_set.codes(self.targets, len(self.targets))

    @cached_property
    def examples(self) -> np.ndarray:
        """The training rows of the targets. As in the paper, the cap applies before the split."""
        rows = np.flatnonzero((self.truth < len(self.targets)) & (self.subsets != UNUSED))
        if (cap := self.config.detector.target_cap) and len(rows):
            rows = rows[sampling.capped(self.truth[rows], cap, self._rng())]
        return rows[self.subsets[rows] == TRAIN]

    @cached_property
    def others(self) -> np.ndarray:
        """The training rows of the background."""
        return np.flatnonzero((self.truth == len(self.targets)) & (self.subsets == TRAIN))

    @cached_property
    def kinds(self) -> np.ndarray:
        """The background class of each of `others`."""
        return background.classes_of(self.trainer, self.others, self.config, self.subsets)

    def _rng(self, *team: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, *team])

    def require_examples(self) -> None:
        present = set(self.truth[self.examples])
        if missing := [name for number, name in enumerate(self.targets) if number not in present]:
            raise TaxasieveError(
                f"There are no training images of {listing(missing)}. Mark some as `train` in the "
                "split, or raise detector.target_cap if it is set."
            )
        if len(self.others) == 0:
            raise TaxasieveError(
                "There are no background images to train on. Add other taxa to the training "
                "split, or give ordinary unlabelled images or bins with --background PATH."
            )

    def choose(self, team: list[int], like: FixedTrunks | None) -> BackgroundChoice:
        """Downsample the background. False alarms that an expert rejected always stay."""
        method, gamma = self.config.detector.sampling, self.config.detector.gamma
        count, rng, weights = len(self.others), self._rng(*team), None
        if method == "all":
            kept = np.ones(count, bool)
        elif like is not None and like.background is not None:
            kept = np.isin(self.others, like.background.filter("kept")["row"].to_numpy())
        elif method == "random":
            kept = at_random(count, gamma, rng)
        elif method == "balanced":
            kept = balanced(self.kinds, gamma, rng)
        else:
            entries = self._entries(team, self.others, BACKGROUND, gamma * count / len(team), True)
            task = WeightLearning(**entries, outputs=len(team), alpha=self.config.detector.alpha)
            weights = background.learn_weights(self.trainer, task, self.config, self.subsets)
            if method == "hard":
                kept = by_weight(weights, gamma, rng)
            else:
                kept = by_weight(weights, gamma / 2, rng)
                kept |= at_random(count, gamma / 2, rng)
        kept |= flagged(self.trainer.image_set.items, "hard")[self.others]
        return BackgroundChoice(kept, weights)

    def task(self, team: list[int], kept: np.ndarray, method: str) -> tuple[TrainingTask, Reading]:
        """A head's task, and what turns its logits into evidence for each of its targets."""
        rivals = self.examples[~np.isin(self.truth[self.examples], team)]
        negatives, size = np.r_[self.others[kept], rivals], len(team)
        if method == "outlier-exposure":
            entries = self._entries(team, negatives, BACKGROUND, len(negatives) / size, True)
            task = OutlierExposure(**entries, outputs=size, alpha=self.config.detector.alpha)
            return task, as_they_are if size == 1 else against_other_targets
        kinds = np.zeros(len(negatives), int)
        if method == "background-taxa":
            named = np.r_[self.kinds[kept], -1 - self.truth[rivals]]
            kinds = np.unique(named, return_inverse=True)[1]
        entries = self._entries(
            team, negatives, size + kinds, _TARGET_SHARE * len(negatives), False
        )
        return TrainingTask(**entries, outputs=size + kinds.max(initial=0) + 1), against_background

    def _entries(
        self,
        team: list[int],
        negatives: np.ndarray,
        answers: np.ndarray | int,
        each: float,
        rotate: bool,
    ) -> dict[str, Any]:
        """The negatives, the team's images, and copies that bring each target up to `each`."""
        own = self.examples[np.isin(self.truth[self.examples], team)]
        positives = own
        if len(own):
            size = max(round(each), np.bincount(self.truth[own]).max())
            copies = own[sampling.duplicates_up_to(self.truth[own], size, self._rng(*team))]
            positives = np.r_[own, copies]
        return {
            "rows": np.r_[negatives, positives],
            "answers": np.r_[
                np.broadcast_to(answers, len(negatives)),
                np.searchsorted(team, self.truth[positives]),
            ],
            "originals": len(negatives) + len(own),
            "copy_augment": ("rotation",) if rotate else (),
        }


def _train(
    problem: _Problem,
    teams: list[list[int]],
    choices: list[BackgroundChoice],
    like: FixedTrunks | None,
) -> list[TrainedNetwork]:
    """One head for each team and network. Heads on a frozen trunk share it."""
    trainer, config = problem.trainer, problem.config
    by_trunk: dict[str, tuple[FrozenTrunk, list[WeightedHead], list[np.ndarray]]] = {}
    for team, choice in zip(teams, choices, strict=True):
        task, evidence = problem.task(team, choice.kept, config.detector.method)
        learnt = fit_networks(trainer, task, config, problem.subsets, like)
        share = np.eye(len(problem.targets))[team] / len(learnt)
        for trunk, head in learnt:
            _, heads, rows = by_trunk.setdefault(trunk.folder.name, (trunk, [], []))
            heads.append(WeightedHead(head, evidence, share))
            rows.append(task.rows)
    own = problem.truth[problem.examples]
    examples = [problem.examples[own == number] for number in range(len(problem.targets))]
    papers = config.detector.method == "outlier-exposure"
    weight = 0.0 if papers else (config.detector.distance or 0.0) / len(by_trunk)
    return [
        TrainedNetwork(trunk, heads, np.concatenate(rows), config.seed, examples, weight)
        for trunk, heads, rows in by_trunk.values()
    ]


def _train_gate(problem: _Problem) -> TrainedNetwork:
    """The gate learns from the whole background, whatever the detector behind it keeps."""
    config = levels.gate_config(problem.config)
    team = list(range(len(problem.targets)))
    task, evidence = problem.task(team, np.ones(len(problem.others), bool), "background-taxa")
    trunk, head = problem.trainer.learn(config.network, task, config, problem.subsets)
    weighted = WeightedHead(head, evidence, np.eye(len(team)))
    return TrainedNetwork(trunk, [weighted], task.rows, config.seed)


def _too_few(truth: np.ndarray, specimens: int, targets: list[str], recall: float) -> list[str]:
    """The images of one specimen pass or fail together, so they count as one."""
    needed, unit = targets_needed(recall), "images" if specimens == len(truth) else "specimens"
    if specimens < needed:
        source = (
            "" if len(truth) else " The threshold comes from training images, and is too strict."
        )
        return [
            f"A recall of {recall:g} needs at least {needed:,} validation {unit} of the targets, "
            f"and there are {specimens:,}, so the real recall may be well below it.{source} "
            f"Label more target {unit}, or ask for a lower --recall."
        ]
    if unseen := [name for number, name in enumerate(targets) if number not in truth]:
        return [f"The threshold was set without validation images of {listing(unseen)}."]
    return []


def _weights(
    problem: _Problem,
    teams: list[list[int]],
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
    for team, choice in zip(teams, choices, strict=True):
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
