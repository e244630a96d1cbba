"""DINOv2 in PyTorch, for fine-tuning."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxasieve.networks.dinov2.weights import (
    BLOCKS,
    HEADS,
    NORM_FLOOR,
    PATCH,
    TAPPED,
    WIDTH,
    Weights,
    block_prefix,
)


class _Block(nn.Module):
    """Its parameters have the names of the published file, with hyphens for the dots."""

    def __init__(self, weights: Weights, number: int) -> None:
        super().__init__()
        prefix = f"{block_prefix(number)}."
        self.own = nn.ParameterDict(
            {
                name.removeprefix(prefix).replace(".", "-"): nn.Parameter(torch.tensor(value))
                for name, value in weights.tensors.items()
                if name.startswith(prefix)
            }
        )

    def _linear(self, inputs: Tensor, name: str) -> Tensor:
        return functional.linear(inputs, self.own[f"{name}-weight"], self.own[f"{name}-bias"])

    def _norm(self, tokens: Tensor, name: str) -> Tensor:
        pair = self.own[f"{name}-weight"], self.own[f"{name}-bias"]
        return functional.layer_norm(tokens, [WIDTH], *pair, NORM_FLOOR)

    def forward(self, tokens: Tensor) -> Tensor:
        normal = self._norm(tokens, "norm1")
        query, key, value = (
            self._linear(normal, f"attention-attention-{x}")
            .unflatten(2, (HEADS, -1))
            .transpose(1, 2)
            for x in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        merged = self._linear(mixed.flatten(2), "attention-output-dense")
        tokens = torch.addcmul(tokens, merged, self.own["layer_scale1-lambda1"])
        wide = functional.gelu(self._linear(self._norm(tokens, "norm2"), "mlp-fc1"))
        return torch.addcmul(
            tokens, self._linear(wide, "mlp-fc2"), self.own["layer_scale2-lambda1"]
        )


class DinoV2Module(nn.Module):
    """From frames, (n, side, side, channels) uint8, to the features that its graph gives.

    Only its `blocks` can learn.
    """

    def __init__(self, weights: Weights, side: int, colour: bool) -> None:
        super().__init__()
        self._start, self._grid = weights, side // PATCH
        fixed = (*weights.patches(self._grid, colour), weights.class_token, *weights.last_norm)
        self._fixed = [torch.tensor(each, dtype=torch.float32) for each in fixed]
        self.blocks = nn.ModuleList(_Block(weights, number) for number in range(BLOCKS))

    def forward(self, pixels: Tensor) -> Tensor:
        matrix, bias, first, scale, shift = (each.to(pixels.device) for each in self._fixed)
        strips = pixels.reshape(len(pixels), self._grid, PATCH, self._grid, -1)
        patches = strips.transpose(2, 3).reshape(len(pixels), self._grid**2, -1)
        # The levels are not centred, so bfloat16 would round faint detail away.
        with torch.autocast(pixels.device.type, enabled=False):
            tokens = patches.float() @ matrix + bias
        tokens, pooled = torch.cat([first.expand(len(pixels), 1, WIDTH), tokens], 1), []
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in TAPPED:
                normal = functional.layer_norm(tokens, [WIDTH], scale, shift, NORM_FLOOR)
                pooled += [normal[:, 0], normal[:, 1:].mean(1)]
        return torch.cat(pooled, 1)

    def weights(self) -> Weights:
        tensors: dict[str, np.ndarray] = dict(self._start.tensors)
        for number, block in enumerate(self.blocks):
            for name, value in block.get_submodule("own").named_parameters():
                tensors[f"{block_prefix(number)}.{name.replace('-', '.')}"] = value.numpy(
                    force=True
                )
        return Weights(tensors, tuned=True)
