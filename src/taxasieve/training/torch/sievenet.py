"""SieveNet in PyTorch, for pretraining and fine-tuning."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from taxasieve.prediction.framing import ZERO
from taxasieve.training.sievenet.layers import BLOCK, INPUT_SCALE, LAYERS


class SieveNet(nn.Module):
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
