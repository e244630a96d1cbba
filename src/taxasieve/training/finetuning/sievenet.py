"""Fine-tunes SieveNet with Muon."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from taxasieve.imaging.augmentation import degraded, posed
from taxasieve.imaging.framing import FLIPS, Foreground, extract_foreground
from taxasieve.imaging.preprocessing import reorient
from taxasieve.networks.sievenet.module import SieveNetModule
from taxasieve.networks.sievenet.trunk import SieveNet
from taxasieve.networks.sievenet.weights import LAYERS
from taxasieve.training.finetuning.loop import in_bfloat16
from taxasieve.training.finetuning.muon import Muon
from taxasieve.training.finetuning.timed import TimedTuning
from taxasieve.training.finetuning.tuning import TunedHead

_SAMPLE_PIECES = 16
_HEAD_RATE, _HARSHNESS = 3e-3, 0.15
# The new head learns alone until the first share of the way, and the trunk fully from the second.
_WARMING = 0.02, 0.1
_MOST_BYTES_KEPT = 2**29


@dataclass
class SieveNetTuning(TimedTuning):
    trunk: SieveNet
    piece = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        trunk, schedule, task, config = self.trunk, self.schedule, self.task, self.config
        self._foregrounds: dict[int, Foreground] = {}
        self._room = _MOST_BYTES_KEPT
        self._module = SieveNetModule()
        self._module.load_weights(trunk.tensors, trunk.side)
        # Dropout would draw from one generator on several threads, in an order that varies.
        settings = config.head.model_copy(update={"dropout": 0.0})
        self._head = TunedHead(LAYERS[-1].width, task.outputs, settings, plain=False)
        self.model = torch.nn.ModuleList([self._module, self._head])
        self.model.to(self.device).to(memory_format=torch.channels_last)
        rest = [*self._module.norms.parameters(), *self._head.parameters()]
        self.optimisers = [
            Muon(self._module.convolutions.parameters(), schedule.rate),
            torch.optim.AdamW(rest, weight_decay=schedule.weight_decay, fused=True),
        ]
        rng = np.random.default_rng(config.seed)
        drawn = rng.integers(len(task.rows), size=(_SAMPLE_PIECES, self.piece))
        self._sample, sizes = zip(*map(self._inputs, drawn, rng.spawn(len(drawn))), strict=True)
        with torch.no_grad():
            self._head.standardise(self._features(self._sample[0]), sizes[0])

    def rates(self) -> tuple[float, float]:
        warm, left = float(np.interp(self.done, _WARMING, (0, 1))), 1 - self.done
        return self.schedule.rate * warm * left, _HEAD_RATE * left

    def answer(self, entries: np.ndarray, rng: np.random.Generator) -> Tensor:
        pixels, sizes = self._inputs(entries, rng)
        return self._head(self._features(pixels), sizes)

    def finish(self) -> None:
        self.trunk.tensors = self._module.weights({self.trunk.side: self._sample})

    def _features(self, pixels: Tensor) -> Tensor:
        with in_bfloat16(self.device):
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
        return torch.from_numpy(pixels).to(self.device), torch.from_numpy(sizes).to(self.device)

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
