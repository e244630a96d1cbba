"""Trains one method on one split, exactly as `train` would, and keeps only its answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from taxasieve.core.config import Config, Network
from taxasieve.core.files import digest
from taxasieve.stats.answers import Answers
from taxasieve.stats.repeated import Outcome
from taxasieve.stats.splits import TEST, VAL
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.corpus import Corpus
from taxasieve.training.lessons import Lesson
from taxasieve.training.workbench import Learnt, Workbench

Result = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trial:
    name: str
    config: Config
    sides: np.ndarray


@dataclass(frozen=True)
class Material:
    """What all trials share. `specimens` numbers each row's specimen."""

    corpus: Corpus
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
        groups.setdefault(digest(first, trial.sides.tobytes()), []).append(trial)
    return list(groups.values())


def wants_gpu(config: Config) -> bool:
    """Whether a cluster should give each trial a GPU, going by this machine."""
    return bool(config.network.fine_tuning.epochs) and torch.cuda.is_available()


class _SharingBench(Workbench):
    """Teaches each network once for a group of trials."""

    learnt: dict[Network, Learnt]
    # A study never looks at novelty, so its prototypes may come from few images.
    familiar_stride = 32

    def learn(self, network: Network, lesson: Lesson, config: Config, sides: np.ndarray) -> Learnt:
        if network not in self.learnt:
            self.learnt[network] = super().learn(network, lesson, config, sides)
        return self.learnt[network]


def worker(
    material: Material, quiet: bool, threads: int
) -> Callable[[Sequence[Trial]], dict[str, Result]]:
    """A function that runs one group from `sharing_a_network`, and gives its results by name."""
    bench = _SharingBench(material.corpus, material.cache, threads)

    def run(group: Sequence[Trial]) -> dict[str, Result]:
        bench.learnt = {}
        return {trial.name: _run(bench, material, trial) for trial in group}

    # An empty context has no progress display.
    return (lambda group: Context().run(run, group)) if quiet else run


def _run(bench: Workbench, material: Material, trial: Trial) -> Result:
    fitted = fit_classifier(bench, trial.config, trial.sides, material.importance)
    classes, truth = material.classes, material.corpus.codes(material.classes)
    known = np.array([classes.index(name) for name in fitted.classes])
    result: Result = {}
    for part, side in (("validation", VAL), ("test", TEST)):
        rows = np.flatnonzero(trial.sides == side)
        said = fitted.answers(rows)
        scores = np.zeros((len(rows), len(classes)), np.float32)
        scores[:, known] = said.probabilities
        specimens, one_fold = material.specimens[rows], np.zeros_like(rows)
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
