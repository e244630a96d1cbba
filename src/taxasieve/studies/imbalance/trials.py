"""Trains one method on one split's training images, as `train` would, and keeps its answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.files import digest
from taxasieve.evaluation.scores.answers import Answers
from taxasieve.imaging.image_set import ImageSet
from taxasieve.store.pooling import Pooling
from taxasieve.studies.imbalance.methods import configured
from taxasieve.studies.imbalance.repeated import Outcome
from taxasieve.studies.runner import TRIALS_VERSION, Trial, seeded, weight_stamps
from taxasieve.studies.store import Arrays
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.config import Config, Network
from taxasieve.training.data.labelled import Labelled
from taxasieve.training.data.splits import TEST, VAL
from taxasieve.training.data.subsets import grouping
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.trainer import Trainer, TrunkAndHead
from taxasieve.training.trunks import FrozenTrunk

# Settings that name files, or that cannot change a model's answers.
_INCIDENTAL = {
    "data",
    "taxonomy",
    "importance",
    "precision",
    "trust_level",
    "detector",
    "time",
    "choose_networks",
}
# A trial has no further held-out answers to learn its pooling from.
_POOLING: Pooling = "mean"


@dataclass(frozen=True)
class SharedData:
    """What all trials share. `specimens` numbers each row's specimen."""

    image_set: ImageSet
    classes: list[str]
    specimens: np.ndarray
    importance: Mapping[str, float] | None
    cache: Path

    @classmethod
    def of(cls, labelled: Labelled, items: pl.DataFrame, cache: Path) -> "SharedData":
        # Colour is judged on all images, as `train` does, so that both can share a cache.
        image_set = ImageSet(items, ImageSet.of(labelled.items).colour)
        classes, specimens = sorted(items["label"].unique()), grouping(items).specimens
        return cls(image_set, classes, specimens, labelled.importance, cache)


def plan_trials(
    shared_data: SharedData, base: Config, methods: Sequence[str], splits: Sequence[np.ndarray]
) -> dict[str, list[Trial]]:
    """Each method's trial on each split, named after everything that decides its result."""
    image_set = shared_data.image_set
    rows = image_set.keys, image_set.codes(shared_data.classes), shared_data.specimens
    shared = digest(
        TRIALS_VERSION,
        *(each.tobytes() for each in rows),
        *weight_stamps(base),
        image_set.colour,
        shared_data.classes,
        shared_data.importance,
        *([_POOLING] if image_set.items["specimen"].count() else []),
    )
    plan: dict[str, list[Trial]] = {method: [] for method in methods}
    for method, own in plan.items():
        for index, subsets in enumerate(splits):
            config = seeded(configured(base, method), index)
            name = digest(shared, config.model_dump(exclude=_INCIDENTAL), subsets.tobytes())
            own.append(Trial(name, config, subsets))
    return plan


def sharing_a_network(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Group the trials that differ only in what happens after the network is first trained."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        first = trial.config.model_dump(exclude={"prior_adjustment"})
        if first["sampling"] == "oversample-continued":
            first["sampling"] = "none"
        groups.setdefault(digest(first, trial.subsets.tobytes()), []).append(trial)
    return list(groups.values())


class _SharingTrainer(Trainer):
    """Fits each network once for a group of trials."""

    learnt: dict[Network, TrunkAndHead]
    discriminants: dict[tuple[Network, str], Head]
    # A study never looks at novelty, so its prototypes may come from few images.
    familiar_stride = 32

    def learn(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> TrunkAndHead:
        if network not in self.learnt:
            self.learnt[network] = super().learn(network, task, config, subsets)
        return self.learnt[network]

    def discriminant(
        self, trunk: FrozenTrunk, task: TrainingTask, config: Config, beside: Head
    ) -> Head:
        if (key := (trunk.settings, config.sampling)) not in self.discriminants:
            self.discriminants[key] = super().discriminant(trunk, task, config, beside)
        return self.discriminants[key]


def worker(shared_data: SharedData, threads: int) -> Callable[[Sequence[Trial]], dict[str, Arrays]]:
    """A function that runs one group from `sharing_a_network`, and gives its results by name."""
    trainer = _SharingTrainer(shared_data.image_set, shared_data.cache, threads, reuse=True)

    def run(group: Sequence[Trial]) -> dict[str, Arrays]:
        trainer.learnt, trainer.discriminants = {}, {}
        return {trial.name: _run(trainer, shared_data, trial) for trial in group}

    def quietly(group: Sequence[Trial]) -> dict[str, Arrays]:
        """Heads take seconds, and need no progress bars."""
        slow = group[0].config.fine_tunes or not shared_data.cache.exists()
        with nullcontext() if slow else progress.hidden():
            return run(group)

    return quietly


def _run(trainer: Trainer, shared_data: SharedData, trial: Trial) -> Arrays:
    model = fit_classifier(trainer, trial.config, trial.subsets, shared_data.importance)
    classes, truth = shared_data.classes, shared_data.image_set.codes(shared_data.classes)
    known = np.array([classes.index(name) for name in model.classes])
    result: dict[str, np.ndarray] = {}
    for part, subset in (("validation", VAL), ("test", TEST)):
        rows = np.flatnonzero(trial.subsets == subset)
        said = model.answers(rows)
        scores = np.zeros((len(rows), len(classes)), np.float32)
        scores[:, known] = said.probabilities
        specimens, one_fold = shared_data.specimens[rows], np.zeros_like(rows)
        answers = Answers(
            classes, truth[rows], known[said.predicted], specimens, one_fold, ["1"], scores
        )
        result |= _packed(part, Outcome.of(answers))
    return result | _packed("vote", Outcome.of(answers.voted(_POOLING)))


def _packed(part: str, outcome: Outcome) -> dict[str, np.ndarray]:
    return {f"{part}_{field}": np.asarray(value) for field, value in outcome._asdict().items()}


def outcome(result: Arrays, part: str) -> Outcome:
    """A result's `validation` or `test` answers, or its test `vote` per specimen."""
    truth, predicted, area, specimens = (result[f"{part}_{field}"] for field in Outcome._fields)
    return Outcome(truth, predicted, float(area), int(specimens))
