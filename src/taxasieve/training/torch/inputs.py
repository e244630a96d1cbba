"""Turns batches of a task's entries into tensors: cached features, or augmented pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from taxasieve.data.threads import threaded
from taxasieve.training.augmentation import plan_views, render_at_random
from taxasieve.training.features import Features
from taxasieve.training.image_set import ImageSet
from taxasieve.training.torch.tasks import TrainingTask

# A large data set has variety of its own, and gets fewer views so as not to exceed this many.
_MOST_VIEWS_IN_ALL = 200_000


class Inputs(Protocol):
    def load(
        self, batches: Sequence[np.ndarray], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's input to the network, and its size features."""


class FeatureInputs:
    """Draws one of a fixed number of views each time an entry is shown."""

    def __init__(
        self, features: Features, task: TrainingTask, augment: Sequence[str], views: int
    ) -> None:
        self._sizes = features.image_set.sizes[task.rows]
        self._is_copy = np.arange(len(task.rows)) >= task.originals
        self._place = np.zeros(len(task.rows), int)
        self._banks = []
        for copies in (False, True):
            chosen = self._is_copy == copies
            rows, self._place[chosen] = np.unique(task.rows[chosen], return_inverse=True)
            count = int(np.clip(_MOST_VIEWS_IN_ALL // max(1, len(rows)), 1, views))
            plan = plan_views([*augment, *(task.copy_augment if copies else ())], count)
            self._banks.append(features.get(rows, plan))

    def load(
        self, batches: Sequence[np.ndarray], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for entries in batches:
            features = np.empty((len(entries), self._banks[0].shape[2]), np.float16)
            for copies, bank in zip((False, True), self._banks, strict=True):
                chosen = self._is_copy[entries] == copies
                views = rng.integers(len(bank), size=chosen.sum())
                features[chosen] = bank[views, self._place[entries[chosen]]]
            yield torch.from_numpy(features), torch.from_numpy(self._sizes[entries])


@dataclass
class PixelInputs:
    """Decodes and augments afresh on threads that run ahead of the network."""

    image_set: ImageSet
    task: TrainingTask
    augment: Sequence[str]
    size: int
    threads: int

    def load(
        self, batches: Sequence[np.ndarray], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        tasks = zip(batches, rng.spawn(len(batches)), strict=True)
        return threaded(lambda task: self._batch(*task), tasks, self.threads)

    def _batch(self, entries: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        rows = self.task.rows[entries]
        of_copies = [*self.augment, *self.task.copy_augment]
        squares = [
            render_at_random(particle, of_copies if copy else self.augment, self.size, rng)
            for particle, copy in zip(
                self.image_set.particles(rows), entries >= self.task.originals, strict=True
            )
        ]
        return torch.from_numpy(np.concatenate(squares)), torch.from_numpy(
            self.image_set.sizes[rows]
        )
