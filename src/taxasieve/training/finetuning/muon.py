"""Muon (Jordan and others 2024) for kernels that a batch normalisation follows."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# The polynomial of the published Newton-Schulz iteration, and how often it is applied.
_A, _B, _C, _ROUNDS = 3.4445, -4.7750, 2.0315, 5


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1.

    The iteration runs on the small Gram matrix, so the wide one is multiplied only twice.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, identity = matrix @ matrix.T, torch.eye(len(matrix), device=matrix.device)
    product = identity
    for _ in range(_ROUNDS):
        factor = torch.addmm(_A * identity + _B * gram, gram, gram, alpha=_C)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix


class Muon(torch.optim.Optimizer):
    """Each step moves a kernel by `lr` times its own length, and keeps that length.

    The normalisation behind a kernel undoes its length, so no weight decay is needed.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float) -> None:
        super().__init__(kernels, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
                move, length = orthogonalised(ahead.flatten(1)).view(kernel.shape), kernel.norm()
                kernel.sub_(move * (group["lr"] * length / (move.norm() + 1e-12)))
                kernel.mul_(length / kernel.norm())
