"""SieveNet's weights file, and the arithmetic that it stands for at one frame size."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from taxasieve.core.errors import TaxasieveError
from taxasieve.training.config import SIEVENET, Network
from taxasieve.training.sievenet.layers import LAYERS

# Layer i has `kernel.i`, and its normalisation `scale.i` and `shift.i`. For each frame size s that
# was measured, it has that normalisation's `mean.i.s` and `variance.i.s`, and `ceiling.i.s`, the
# highest output of each channel that int8 must hold. `seen` has the hashes of pretraining images.
Weights = Mapping[str, np.ndarray]
SHIPPED = Path(__file__).with_name(f"{SIEVENET}.safetensors")
NORM_FLOOR = 1e-5


class Convolution(NamedTuple):
    """Scaled so that every channel's output runs from 0 to 1."""

    kernel: np.ndarray
    bias: np.ndarray


def path_of(network: Network) -> Path:
    return SHIPPED if network.weights is None else Path(network.weights)


def load(network: Network) -> Weights:
    path = path_of(network)
    try:
        weights = safetensors.numpy.load_file(path)
    except (OSError, SafetensorError, TypeError):
        weights = {}
    if not any(name.startswith(f"ceiling.{len(LAYERS) - 1}.") for name in weights):
        raise TaxasieveError(
            f"Cannot load {path} as weights of {SIEVENET}. Name the backbone that the file "
            "belongs to with --backbone."
        )
    return weights


def nearest_size(weights: Weights, size: int) -> int:
    measured = [int(name.rpartition(".")[2]) for name in weights if name.startswith("mean.0.")]
    return min(sorted(measured), key=lambda each: abs(np.log(each / size)))


def convolutions(weights: Weights, size: int) -> Iterator[Convolution]:
    """Each layer with its normalisation and its ceilings folded in."""
    size, below = nearest_size(weights, size), np.ones(1, np.float32)
    for i in range(len(LAYERS)):
        mean, variance, ceiling = (
            weights[f"{name}.{i}.{size}"] for name in ("mean", "variance", "ceiling")
        )
        factor = weights[f"scale.{i}"] / np.sqrt(variance + NORM_FLOOR)
        kernel = weights[f"kernel.{i}"] * np.outer(factor / ceiling, below)[..., None, None]
        yield Convolution(kernel, (weights[f"shift.{i}"] - mean * factor) / ceiling)
        below = ceiling
