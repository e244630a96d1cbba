"""Trains a head on cached features, with AdamW."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import write_bytes
from taxasieve.imaging.augmentation import View, changes_of, plan_views
from taxasieve.networks.features import FeatureCache
from taxasieve.training.config import Config, Schedule
from taxasieve.training.heads.head import Arrays, Head
from taxasieve.training.heads.tasks import TrainingTask

# A large data set has variety of its own, and gets fewer views so as not to exceed this many.
_MOST_VIEWS_IN_ALL = 200_000
_BETAS = 0.9, 0.999
# Looking each float16 up here is five times as quick as NumPy's conversion.
_AS_FLOAT32 = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def learning_rate(schedule: Schedule, epochs_done: float) -> float:
    """The rate after `epochs_done` epochs, which may be a fraction."""
    epoch = int(epochs_done)
    if schedule.decay == "halving":
        return schedule.rate * 0.5 ** (epoch // 10)
    if schedule.decay == "inception":
        # From the 11th epoch on, rate / 10 x exp(-0.1 e), where e is 1 in the 11th.
        return schedule.rate * (1 if epoch < 10 else 0.1 * math.exp(-0.1 * (epoch - 9)))
    done = epochs_done / schedule.epochs
    return schedule.rate * min(0.04 + done / 0.1, (1 + math.cos(math.pi * done)) / 2)


def require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise TaxasieveError("Training diverged. Set a lower `rate` in the configuration.")


def affordable_views(images: int, views: int) -> int:
    return int(np.clip(_MOST_VIEWS_IN_ALL // max(1, images), 1, views))


def view_count(most_views: int, images: int, augment: Sequence[str], wanted: int) -> int:
    """A trunk that is worth few views gets one more for what `augment` adds to the symmetries."""
    return affordable_views(images, min(wanted, most_views + bool(changes_of(augment))))


def views_to_learn(
    features: FeatureCache, images: int, augment: Sequence[str], wanted: int
) -> list[View]:
    count = view_count(features.most_views, images, augment, wanted)
    return plan_views(augment, count, features.framing)


def head_schedule(config: Config, task: TrainingTask) -> Schedule:
    """The head's settings, with as many epochs as keep its steps within their limits."""
    head = config.head
    steps = task.steps(head.batch)
    epochs = min(max(head.epochs, head.min_steps // steps), head.max_steps // steps)
    return head.model_copy(update={"epochs": max(1, epochs)})


class FeatureInputs:
    """Draws one of a fixed number of views each time an entry is shown."""

    def __init__(
        self, features: FeatureCache, task: TrainingTask, augment: Sequence[str], views: int
    ) -> None:
        self._sizes = features.image_set.sizes[task.rows]
        self._is_copy = np.arange(len(task.rows)) >= task.originals
        self._place = np.zeros(len(task.rows), int)
        self._banks = []
        for copies in (False, True):
            chosen = self._is_copy == copies
            rows, self._place[chosen] = np.unique(task.rows[chosen], return_inverse=True)
            changes = [*augment, *(task.copy_augment if copies else ())]
            plan = views_to_learn(features, len(rows), changes, views)
            self._banks.append(features.get(rows, plan))

    def draw(self, entries: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The features and sizes of some entries."""
        features = np.empty((len(entries), self._banks[0].shape[2]), np.float16)
        for copies, bank in zip((False, True), self._banks, strict=True):
            chosen = self._is_copy[entries] == copies
            views = rng.integers(len(bank), size=chosen.sum())
            features[chosen] = bank[views, self._place[entries[chosen]]]
        return cv2.LUT(features.view(np.uint16), _AS_FLOAT32), self._sizes[entries]

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        return self.draw(rng.permutation(len(self._sizes))[:count], rng)


class AdamW:
    """Loshchilov and Hutter 2019. OpenCV's weighted sums are far quicker than NumPy's."""

    def __init__(self, learnt: Arrays, weight_decay: float) -> None:
        self._learnt, self._decay = learnt, weight_decay
        self.state: Arrays = {"steps": np.zeros(1)}
        for name, value in learnt.items():
            self.state |= {f"{moment} of {name}": np.zeros_like(value) for moment in (1, 2)}

    def step(self, gradients: Arrays, rate: float) -> None:
        """Update the parameters. The arrays of `gradients` are overwritten."""
        self.state["steps"] += 1
        early, late = (1 - beta ** self.state["steps"].item() for beta in _BETAS)
        for name, gradient in gradients.items():
            arrays = self._learnt[name], self.state[f"1 of {name}"], self.state[f"2 of {name}"]
            value, first, second, work = (each.reshape(1, -1) for each in (*arrays, gradient))
            cv2.accumulateWeighted(work, first, 1 - _BETAS[0])
            # The floor keeps the squares of idle units out of the slow, subnormal numbers.
            np.square(work, out=work)
            work += 1e-16
            cv2.accumulateWeighted(work, second, 1 - _BETAS[1])
            np.divide(first, np.sqrt(second, out=work), out=work)
            move = rate * math.sqrt(late) / early
            cv2.addWeighted(value, 1 - rate * self._decay, work, -move, 0, value)


def fit(
    head: Head,
    task: TrainingTask,
    inputs: FeatureInputs,
    schedule: Schedule,
    config: Config,
    advance: progress.Advance,
    checkpoint: Path | None = None,
) -> None:
    """Train `head` in place. Each epoch has its own seed, so resuming changes nothing."""
    adam, start = AdamW(head.learnt, schedule.weight_decay), 0
    if checkpoint is not None and checkpoint.exists():
        saved = safetensors.numpy.load_file(checkpoint)
        for part in (head.learnt, head.measured, adam.state):
            part.update({name: saved[name] for name in part})
        task.restore(saved)
        start = saved["epochs"].item()
    advance(start * task.steps(schedule.batch))
    for epoch in range(start, schedule.epochs):
        rng = np.random.default_rng([config.seed, epoch])
        for step, entries in enumerate(batches := task.batches(schedule.batch, rng)):
            gradient = partial(task.gradient, entries=entries)
            with np.errstate(all="ignore"):
                found = head.gradients(
                    inputs.draw(entries, rng), gradient, config.head.dropout, rng
                )
                rate = learning_rate(schedule, epoch + step / len(batches))
                adam.step(found, schedule.rate if task.open_ended else rate)
            advance(1)
        require_finite(head.learnt["output"])
        stop = task.end_epoch()
        if checkpoint is not None:
            done = {"epochs": np.array([schedule.epochs if stop else epoch + 1])}
            state = head.learnt | head.measured | adam.state | task.state() | done
            write_bytes(checkpoint, safetensors.numpy.save(state))
        if stop:
            break
