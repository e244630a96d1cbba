"""Turns batches of a task's entries into tensors of augmented pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from taxasieve.core.threads import threaded
from taxasieve.imaging.augmentation import render_at_random
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.heads.tasks import TrainingTask


class Inputs(Protocol):
    def load(
        self, batches: Sequence[np.ndarray], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's input to the network, and its size features."""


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
