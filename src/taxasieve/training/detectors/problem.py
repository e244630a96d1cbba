"""What a detector learns from on one split, and the heads that learn it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.training.config import Config
from taxasieve.training.data import sampling
from taxasieve.training.data.splits import TRAIN, UNUSED
from taxasieve.training.data.subsets import flagged
from taxasieve.training.detectors import background
from taxasieve.training.detectors.background import BackgroundChoice, at_random, balanced, by_weight
from taxasieve.training.heads.discriminant import discriminant_share
from taxasieve.training.heads.outputs import (
    Reading,
    WeightedHead,
    against_background,
    against_other_targets,
    as_they_are,
)
from taxasieve.training.heads.tasks import BACKGROUND, OutlierExposure, TrainingTask, WeightLearning
from taxasieve.training.model import Examples, FixedTrunks, TrainedNetwork, fit_networks, views_for
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import FrozenTrunk

# Beside the whole background, each target is repeated until it is this large a share of it.
_TARGET_SHARE = 0.05
# The setting `distance` is in log odds for each tenth of `Novelty`'s measure. Its default was
# chosen with `benchmarks.open_world.detectors --dev`.
_EVIDENCE_PER_DISTANCE = 10


@dataclass(frozen=True)
class Problem:
    """What a detector can learn from. A team is the target numbers that one head looks for."""

    trainer: Trainer
    config: Config
    subsets: np.ndarray

    @cached_property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(self.config.detector.targets))

    @property
    def teams(self) -> list[list[int]]:
        numbers = list(range(len(self.targets)))
        return [[each] for each in numbers] if self.config.detector.per_target else [numbers]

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

    def views(self, choices: list[BackgroundChoice]) -> int:
        images = len(self.examples) + max(choice.kept.sum() for choice in choices)
        return views_for(self.config, images, self.config.detector.views)

    def choices(self, like: FixedTrunks | None) -> list[BackgroundChoice]:
        """The background that each team learns from."""
        return [self._choose(team, like) for team in self.teams]

    def _choose(self, team: list[int], like: FixedTrunks | None) -> BackgroundChoice:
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


def train_networks(
    problem: Problem, choices: list[BackgroundChoice], like: FixedTrunks | None
) -> list[TrainedNetwork]:
    """One head for each team and network. Heads on a frozen trunk share it."""
    trainer, config = problem.trainer, problem.config
    by_trunk: dict[str, tuple[FrozenTrunk, list[WeightedHead], list[np.ndarray]]] = {}
    for team, choice in zip(problem.teams, choices, strict=True):
        task, evidence = problem.task(team, choice.kept, config.detector.method)
        learnt = fit_networks(trainer, task, config, problem.subsets, like)
        share = np.eye(len(problem.targets))[team] / len(learnt)
        # It takes the images of one class to lie together, as those of a mixed background do not.
        beside = discriminant_share(task, config) * (config.detector.method == "background-taxa")
        for trunk, head in learnt:
            _, heads, rows = by_trunk.setdefault(trunk.folder.name, (trunk, [], []))
            heads.append(WeightedHead(head, evidence, (1 - beside) * share))
            if beside:
                discriminant = trainer.discriminant(trunk, task, config, head)
                heads.append(WeightedHead(discriminant, evidence, beside * share))
            rows.append(task.rows)
    examples = None
    if config.detector.distance and config.detector.method != "outlier-exposure":
        own = problem.truth[problem.examples]
        examples = Examples(
            [problem.examples[own == number] for number in range(len(problem.targets))],
            problem.views(choices),
            _EVIDENCE_PER_DISTANCE * config.detector.distance / len(by_trunk),
        )
    return [
        TrainedNetwork(trunk, heads, np.concatenate(rows), config.seed, examples)
        for trunk, heads, rows in by_trunk.values()
    ]
