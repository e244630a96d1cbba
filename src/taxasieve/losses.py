"""PyTorch losses for imbalanced classes, and their class weights. They need the `train` extra.

`logits` is (n, classes), `target` holds n class numbers, and `counts` is the number of training
images in each class. q is softmax(logits) at the true class c. Every loss is the plain mean over
the batch: it is not divided by the sum of the weights. `weights` holds a factor w_c for each class,
as the functions here give them, and is 1 if left out. `scaling` is "mean-one" for weights whose
mean is 1, or "published" for the scale that their paper has.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from taxasieve.core.errors import require_extra
from taxasieve.training.heads import losses as _numpy
from taxasieve.training.heads.losses import Scaling

require_extra("train", "taxasieve.losses", "torch")

import torch  # noqa: E402
from torch import Tensor  # noqa: E402
from torch.nn import functional  # noqa: E402

__all__ = [
    "balanced_softmax",
    "class_balanced_weights",
    "cross_entropy",
    "focal",
    "inverse_frequency_weights",
    "logit_adjusted",
    "one_minus_frequency_weights",
    "outlier_exposure",
]


def _plain(counts: ArrayLike) -> np.ndarray:
    """Counts may come as a tensor on a GPU."""
    return torch.as_tensor(counts, dtype=torch.float64).numpy(force=True)


def _like(counts: ArrayLike, values: np.ndarray) -> Tensor:
    return torch.as_tensor(values, device=torch.as_tensor(counts).device)


def one_minus_frequency_weights(counts: ArrayLike) -> Tensor:
    """w_c = 1 - n_c / sum(n)."""
    return _like(counts, _numpy.one_minus_frequency(_plain(counts)))


def inverse_frequency_weights(counts: ArrayLike, scaling: Scaling = "mean-one") -> Tensor:
    """w_c = 1 / n_c, scaled to a mean of 1, or to a sum of 1 as published (Impiö 2020)."""
    return _like(counts, _numpy.inverse_frequency(_plain(counts), scaling))


def class_balanced_weights(
    counts: ArrayLike, beta: float | None = None, scaling: Scaling = "mean-one"
) -> Tensor:
    """w_c = (1 - beta) / (1 - beta^n_c) (Cui and others 2019), scaled to a mean of 1 or left so.

    Without `beta`, it is (N - 1) / N for the size N of the largest class.
    """
    return _like(counts, _numpy.class_balanced(_plain(counts), beta, scaling))


def _weighted_mean(losses: Tensor, target: Tensor, weights: Tensor | None) -> Tensor:
    return (losses if weights is None else losses * weights.to(losses)[target]).mean()


def cross_entropy(logits: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """-w_c log q."""
    return _weighted_mean(
        functional.cross_entropy(logits, target, reduction="none"), target, weights
    )


def focal(
    logits: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    *,
    gamma: float = 2.0,
    alpha: float = 1.0,
) -> Tensor:
    """-alpha w_c (1 - q)^gamma log q (Lin and others 2017).

    A larger `gamma` gives the easy images less weight, and `alpha` scales the whole loss.
    """
    surprise = functional.cross_entropy(logits, target, reduction="none")
    # The floor keeps the gradient finite at q = 1 when gamma is below 1.
    doubt = (-torch.expm1(-surprise)).clamp(min=1e-12)
    return alpha * _weighted_mean(doubt**gamma * surprise, target, weights)


def logit_adjusted(
    logits: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    *,
    counts: ArrayLike,
    tau: float = 1.0,
) -> Tensor:
    """Cross-entropy of logits + tau log(n / sum(n)) (Menon and others 2021).

    `tau` is the strength of the adjustment: 0 is none, and 1 treats all classes as equally common.
    """
    sizes = torch.from_numpy(_numpy.sizes_of(_plain(counts)))
    return cross_entropy(logits + tau * (sizes / sizes.sum()).log().to(logits), target, weights)


def balanced_softmax(
    logits: Tensor, target: Tensor, weights: Tensor | None = None, *, counts: ArrayLike
) -> Tensor:
    """-w_c log(n_c e^z_c / sum_k n_k e^z_k) (Ren and others 2020): logit adjustment at tau 1."""
    return logit_adjusted(logits, target, weights, counts=counts, tau=1.0)


def _background_penalty(logits: Tensor) -> Tensor:
    """KL(uniform ‖ softmax) of each background image; with one output, -log(1 - sigmoid)."""
    if logits.shape[1] == 1:
        return functional.softplus(logits[:, 0])
    return -functional.log_softmax(logits, 1).mean(1) - math.log(logits.shape[1])


def outlier_exposure(
    logits: Tensor,
    target: Tensor,
    background_logits: Tensor,
    background_weights: Tensor | None = None,
    *,
    alpha: float = 0.5,
) -> Tensor:
    """Cross-entropy on targets + alpha x the weighted mean of KL(uniform ‖ softmax) on background.

    `background_logits` is (m, classes), and `background_weights` has a weight for each of those m
    images, or is None for equal ones. One output is a sigmoid, pushed to 1 on targets and to 0 on
    background.
    """
    penalty = _background_penalty(background_logits)
    weights = torch.ones_like(penalty) if background_weights is None else background_weights
    single = logits.shape[1] == 1
    fit = functional.softplus(-logits).mean() if single else cross_entropy(logits, target)
    return fit + alpha * (weights * penalty).sum() / weights.sum()
