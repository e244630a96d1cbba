"""SieveNet in PyTorch, for pretraining and fine-tuning."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxasieve.imaging.framing import ZERO
from taxasieve.networks.sievenet.weights import BLOCK, INPUT_SCALE, LAYERS, Weights, nearest_size

# A channel's ceiling is a multiple of what this share of the sample images stays below, since
# other instruments' images go higher.
_USUAL, _HEADROOM = 0.998, 1.5


class SieveNetModule(nn.Module):
    """From frames, (n, size, size, 1) uint8, to the output of every layer."""

    def __init__(self) -> None:
        super().__init__()
        widths = [BLOCK**2, *(layer.width for layer in LAYERS)]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False)
            for inputs, (width, kernel, stride) in zip(widths, LAYERS, strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in widths[1:])

    def forward(self, pixels: Tensor) -> list[Tensor]:
        blocks = functional.pixel_unshuffle(pixels.permute(0, 3, 1, 2), BLOCK)
        maps = [
            ((blocks.float() - ZERO) / INPUT_SCALE).contiguous(memory_format=torch.channels_last)
        ]
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            maps.append(norm(convolution(maps[-1])).relu_())
        return maps[1:]

    def pooled(self, pixels: Tensor) -> Tensor:
        """The last layer's mean, in float32. Its gradient keeps the layers' order in memory."""
        return self(pixels)[-1].permute(0, 2, 3, 1).mean((1, 2), dtype=torch.float32)

    def load_weights(self, weights: Weights, size: int) -> None:
        """Start from a weights file."""
        size = nearest_size(weights, size)
        for i, layer in enumerate(zip(self.convolutions, self.norms, strict=True)):
            for name, tensor in (_learnt(*layer, i) | _statistics(layer[1], i, size)).items():
                tensor.data.copy_(torch.tensor(weights[name]))

    @torch.no_grad()
    def weights(self, samples: Mapping[int, Sequence[Tensor]]) -> dict[str, np.ndarray]:
        """What a weights file holds. `samples` has batches of frames for each frame size."""
        found: dict[str, Tensor] = {}
        for size, batches in samples.items():
            norm: Any
            for norm in self.norms:
                norm.reset_running_stats()
                norm.momentum = None
            self.train()
            peaks = [[each.amax((2, 3)) for each in self(batch)] for batch in batches]
            for i, (norm, own) in enumerate(zip(self.norms, zip(*peaks, strict=True), strict=True)):
                ceiling = _HEADROOM * torch.cat(own).quantile(_USUAL, dim=0)
                found[f"ceiling.{i}.{size}"] = ceiling.clamp(min=0.2 * ceiling.mean().item() + 1e-6)
                found |= {name: each.clone() for name, each in _statistics(norm, i, size).items()}
        for i, layer in enumerate(zip(self.convolutions, self.norms, strict=True)):
            found |= _learnt(*layer, i)
            found[f"kernel.{i}"] = found[f"kernel.{i}"].half()
        return {name: each.contiguous().numpy(force=True) for name, each in found.items()}


def _learnt(convolution: Any, norm: Any, i: int) -> dict[str, Tensor]:
    return {f"kernel.{i}": convolution.weight, f"scale.{i}": norm.weight, f"shift.{i}": norm.bias}


def _statistics(norm: Any, i: int, size: int) -> dict[str, Tensor]:
    return {f"mean.{i}.{size}": norm.running_mean, f"variance.{i}.{size}": norm.running_var}
