"""Trains one method on one split, exactly as `train` would, and keeps only its answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from taxasieve.data.files import digest
from taxasieve.evaluation.answers import Answers
from taxasieve.studies.imbalance.repeated import Outcome
from taxasieve.training.config import Config, Network
from taxasieve.training.image_set import ImageSet
from taxasieve.training.splits import TEST, VAL
from taxasieve.training.torch.classifier import fit_classifier
from taxasieve.training.torch.tasks import TrainingTask
from taxasieve.training.torch.trainer import Trainer, TrunkAndHead

Result = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trial:
    name: str
    config: Config
    subsets: np.ndarray


@dataclass(frozen=True)
class SharedData:
    """What all trials share. `specimens` numbers each row's specimen."""

    image_set: ImageSet
    classes: list[str]
    specimens: np.ndarray
    importance: Mapping[str, float] | None
    cache: Path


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
    """Teaches each network once for a group of trials."""

    learnt: dict[Network, TrunkAndHead]
    # A study never looks at novelty, so its prototypes may come from few images.
    familiar_stride = 32

    def learn(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> TrunkAndHead:
        if network not in self.learnt:
            self.learnt[network] = super().learn(network, task, config, subsets)
        return self.learnt[network]


def worker(
    shared_data: SharedData, quiet: bool, threads: int
) -> Callable[[Sequence[Trial]], dict[str, Result]]:
    """A function that runs one group from `sharing_a_network`, and gives its results by name."""
    trainer = _SharingTrainer(shared_data.image_set, shared_data.cache, threads)

    def run(group: Sequence[Trial]) -> dict[str, Result]:
        trainer.learnt = {}
        return {trial.name: _run(trainer, shared_data, trial) for trial in group}

    # An empty context has no progress display.
    return (lambda group: Context().run(run, group)) if quiet else run


def _run(trainer: Trainer, shared_data: SharedData, trial: Trial) -> Result:
    model = fit_classifier(trainer, trial.config, trial.subsets, shared_data.importance)
    classes, truth = shared_data.classes, shared_data.image_set.codes(shared_data.classes)
    known = np.array([classes.index(name) for name in model.classes])
    result: Result = {}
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
    return result | _packed("vote", Outcome.of(answers.voted()))


def _packed(part: str, outcome: Outcome) -> Result:
    return {f"{part}_{field}": np.asarray(value) for field, value in outcome._asdict().items()}


def outcome(result: Mapping[str, np.ndarray], part: str) -> Outcome:
    """A result's `validation` or `test` answers, or its test `vote` per specimen."""
    truth, predicted, area, specimens = (result[f"{part}_{field}"] for field in Outcome._fields)
    return Outcome(truth, predicted, float(area), int(specimens))
