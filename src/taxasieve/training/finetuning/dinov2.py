"""Fine-tunes DINOv2 with AdamW, from a linear head that was fitted on its frozen features.

A random head's first gradients would spoil the features (Kumar and others 2022).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from taxasieve.imaging.augmentation import render_at_random
from taxasieve.networks.dinov2.module import DinoV2Module
from taxasieve.networks.dinov2.trunk import DinoV2
from taxasieve.training.finetuning.loop import in_bfloat16
from taxasieve.training.finetuning.timed import TimedTuning
from taxasieve.training.finetuning.tuning import TunedHead
from taxasieve.training.heads.head import Head

# Each block learns at this multiple of the rate of the block after it.
_BLOCK_DECAY = 0.85
_WARMING = 0.08
# This share of the views gets the schedule's own augmentation. The rest look as in prediction.
_ALTERED = 0.5


@dataclass
class DinoV2Tuning(TimedTuning):
    trunk: DinoV2
    start: Head
    piece = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        trunk, schedule = self.trunk, self.schedule
        self._module = DinoV2Module(trunk.layers, trunk.side, trunk.colour)
        self._head = TunedHead.of_linear(self.start)
        self.model = torch.nn.ModuleList([self._module, self._head]).to(self.device)
        blocks = list(self._module.blocks)
        for block in blocks[: schedule.frozen_stages]:
            block.requires_grad_(False)
        self.optimisers = [
            torch.optim.AdamW(part.parameters(), weight_decay=schedule.weight_decay, fused=True)
            for part in (self._head, *reversed(blocks[schedule.frozen_stages :]))
        ]

    def rates(self) -> list[float]:
        rate = self.schedule.rate * min(self.done / _WARMING, 1 - self.done)
        return [rate, *(rate * _BLOCK_DECAY**depth for depth in range(len(self.optimisers) - 1))]

    def answer(self, entries: np.ndarray, rng: np.random.Generator) -> Tensor:
        rows, usual = self.task.rows[entries], self.config.augment
        frames = [
            render_at_random(
                particle,
                (*usual, *self.schedule.augment) if rng.random() < _ALTERED else usual,
                self.trunk.side,
                rng,
            )
            for particle in self.images.particles(rows)
        ]
        with in_bfloat16(self.device):
            features = self._module(torch.from_numpy(np.concatenate(frames)).to(self.device))
        return self._head(features, torch.from_numpy(self.images.sizes[rows]).to(self.device))

    def finish(self) -> None:
        self.trunk.layers = self._module.weights()
