"""Fine-tunes SieveNet with Muon, until its epochs or its time are used up."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from taxasieve.core import progress
from taxasieve.core.errors import log
from taxasieve.imaging.augmentation import degraded, posed
from taxasieve.imaging.framing import FLIPS, Foreground, extract_foreground
from taxasieve.imaging.preprocessing import reorient
from taxasieve.networks.sievenet.module import SieveNetModule
from taxasieve.networks.sievenet.trunk import SieveNet
from taxasieve.networks.sievenet.weights import LAYERS
from taxasieve.training.finetuning.loop import (
    PARTS,
    best_device,
    in_bfloat16,
    piece_pool,
    sum_gradients,
)
from taxasieve.training.finetuning.muon import Muon
from taxasieve.training.finetuning.tuning import TunedHead, Tuning

_PIECE, _SAMPLE_PIECES = 64, 16
_HEAD_RATE, _HARSHNESS = 3e-3, 0.15
# The new head learns alone until the first share of the way, and the trunk fully from the second.
_WARMING = 0.02, 0.1
# A class of n images is drawn in proportion to n to this power.
_POWER = 0.6
_MOST_BYTES_KEPT = 2**29


@dataclass
class TimedTuning(Tuning):
    trunk: SieveNet

    def __post_init__(self) -> None:
        trunk, schedule, task, config = self.trunk, self.schedule, self.task, self.config
        self.steps = schedule.epochs * task.steps(schedule.batch)
        self._device = best_device()
        self._batches: list[np.ndarray] = []
        self._foregrounds: dict[int, Foreground] = {}
        self._room = _MOST_BYTES_KEPT
        torch.manual_seed(config.seed)
        self._module = SieveNetModule()
        self._module.load_weights(trunk.tensors, trunk.side)
        # Dropout would draw from one generator on several threads, in an order that varies.
        settings = config.head.model_copy(update={"dropout": 0.0})
        self._head = TunedHead(LAYERS[-1].width, task.outputs, settings, plain=False)
        self.model = torch.nn.ModuleList([self._module, self._head])
        self.model.to(self._device).to(memory_format=torch.channels_last)
        rest = [*self._module.norms.parameters(), *self._head.parameters()]
        self.optimisers = [
            Muon(self._module.convolutions.parameters(), schedule.rate),
            torch.optim.AdamW(rest, weight_decay=schedule.weight_decay, fused=True),
        ]

    def run(self, checkpoint: Path, seconds: float) -> None:
        rng = np.random.default_rng(self.config.seed)
        drawn = rng.integers(len(self.task.rows), size=(_SAMPLE_PIECES, _PIECE))
        # An Apple GPU takes commands from one thread only.
        with piece_pool(1 if self._device == "mps" else self.trunk.threads) as self._pool:
            inputs = self._pool.map(self._inputs, drawn, rng.spawn(len(drawn)))
            sample, sizes = zip(*inputs, strict=True)
            with torch.no_grad():
                self._head.standardise(self._features(sample[0]), sizes[0])
            with progress.task("Fine-tuning", PARTS) as advance:
                self.train(checkpoint, advance, seconds)
            self.trunk.tensors = self._module.weights({self.trunk.side: sample})
        epochs = self.schedule.epochs
        log.info(f"Fine-tuned for {self.step / self.steps * epochs:.1f} of {epochs} epochs.")

    def rates(self) -> tuple[float, float]:
        warm, left = float(np.interp(self.done, _WARMING, (0, 1))), 1 - self.done
        return self.schedule.rate * warm * left, _HEAD_RATE * left

    def differentiate(self) -> None:
        epoch, place = divmod(self.step, self.task.steps(self.schedule.batch))
        if place == 0 or not self._batches:
            self._batches = self._draw_batches(epoch)
        entries = self._batches[place]
        count = max(1, len(entries) // _PIECE)
        pieces = [entries[k::count] for k in range(count)]

        def answer(piece: np.ndarray, rng: np.random.Generator) -> Tensor:
            pixels, sizes = self._inputs(piece, rng)
            return self._head(self._features(pixels), sizes)

        rngs = np.random.default_rng([self.config.seed, 0, self.step + 1]).spawn(count)
        logits = list(self._pool.map(answer, pieces, rngs))
        gradient = self.logit_gradient(torch.cat(logits), np.concatenate(pieces))
        above = gradient.split(list(map(len, pieces)))
        parameters = list(self.model.parameters())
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

    def _features(self, pixels: Tensor) -> Tensor:
        with in_bfloat16(self._device):
            return self._module.pooled(pixels)

    def _inputs(self, entries: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A distorted frame of each entry, and its sizes."""
        rows, size = self.task.rows[entries], self.trunk.side
        frames = [degraded(posed(each, size, rng), _HARSHNESS, rng) for each in self._load(rows)]
        flips = rng.choice(FLIPS if self.config.augment else FLIPS[:1], len(frames))
        pixels = np.concatenate(
            [reorient(each[None, ..., None], k) for each, k in zip(frames, flips, strict=True)]
        )
        sizes = self.images.sizes[rows]
        return torch.from_numpy(pixels).to(self._device), torch.from_numpy(sizes).to(self._device)

    def _load(self, rows: np.ndarray) -> list[Foreground]:
        """The images' foregrounds in grey, which are kept in memory while there is room."""
        found = {row: self._foregrounds[row] for row in rows.tolist() if row in self._foregrounds}
        new = np.setdiff1d(rows, list(found))
        for row, particle in zip(new.tolist(), self.images.particles(new, False), strict=True):
            found[row] = foreground = extract_foreground(particle)
            if self._room > 0:
                self._foregrounds[row] = foreground
                self._room -= foreground.pixels.nbytes + foreground.outline.nbytes + 1024
        return [found[row] for row in rows.tolist()]
