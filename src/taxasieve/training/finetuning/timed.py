"""Fine-tuning that ends when its epochs or its time are used up."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from taxasieve.core import progress
from taxasieve.core.errors import log
from taxasieve.training.finetuning.loop import PARTS, best_device, piece_pool, sum_gradients
from taxasieve.training.finetuning.tuning import Tuning

# A class of n images is drawn in proportion to n to this power.
_POWER = 0.6


@dataclass
class TimedTuning(Tuning):
    # The images that one thread takes at a time.
    piece: ClassVar[int]

    def __post_init__(self) -> None:
        self.steps = self.schedule.epochs * self.task.steps(self.schedule.batch)
        self.device = best_device()
        self._batches: list[np.ndarray] = []
        torch.manual_seed(self.config.seed)

    @abstractmethod
    def answer(self, entries: np.ndarray, rng: np.random.Generator) -> Tensor:
        """The logits of a random view of each entry."""

    @abstractmethod
    def finish(self) -> None:
        """Give the trunk the weights that were learnt."""

    def run(self, checkpoint: Path, seconds: float) -> None:
        # An Apple GPU takes commands from one thread only.
        with piece_pool(1 if self.device == "mps" else self.trunk.threads) as self._pool:
            with progress.task(f"Fine-tuning {self.trunk.name}", PARTS) as advance:
                self.train(checkpoint, advance, seconds)
            self.finish()
        epochs = self.schedule.epochs
        done = self.step / self.steps * epochs
        log.info(f"Fine-tuned {self.trunk.name} for {done:.1f} of {epochs} epochs.")

    def differentiate(self) -> None:
        epoch, place = divmod(self.step, self.task.steps(self.schedule.batch))
        if place == 0 or not self._batches:
            self._batches = self._draw_batches(epoch)
        entries = self._batches[place]
        count = max(1, len(entries) // self.piece)
        pieces = [entries[k::count] for k in range(count)]
        rngs = np.random.default_rng([self.config.seed, 0, self.step + 1]).spawn(count)
        logits = list(self._pool.map(self.answer, pieces, rngs))
        gradient = self.logit_gradient(torch.cat(logits), np.concatenate(pieces))
        above = gradient.split(list(map(len, pieces)))
        parameters = [each for each in self.model.parameters() if each.requires_grad]
        found = self._pool.map(torch.autograd.grad, logits, [parameters] * count, above)
        sum_gradients(parameters, found)

    def _draw_batches(self, epoch: int) -> list[np.ndarray]:
        task, config = self.task, self.config
        rng = np.random.default_rng([config.seed, epoch])
        batches = task.batches(self.schedule.batch, rng)
        if not config.prior_strength or config.detector.targets:
            return batches
        # Nothing else favours the rare classes, and short runs would hardly see them.
        chances = np.bincount(task.answers)[task.answers] ** (_POWER - 1)
        shape = len(batches), len(batches[-1])
        return list(rng.choice(len(chances), shape, p=chances / chances.sum()))
