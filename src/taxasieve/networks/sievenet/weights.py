"""SieveNet's layers, its weights file, and the convolutions that these stand for.

The layers are plain convolutions, each followed by a ReLU, which is what int8 runs best.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from taxasieve.core.errors import TaxasieveError


class Layer(NamedTuple):
    width: int
    kernel: int = 3
    stride: int = 1


# The first layer reads blocks of 2 x 2 pixels, since int8 kernels want channels in fours.
BLOCK = 2
# A frame's levels above its background are divided by this.
INPUT_SCALE = 64.0
# 43 million multiplications at 64 px.
LAYERS = (
    Layer(32),
    *(Layer(48, stride=2), Layer(48)),
    *(Layer(96, stride=2), Layer(96), Layer(96)),
    *(Layer(224, stride=2), Layer(224), Layer(224)),
    Layer(512, kernel=1),
)

# Layer i has `kernel.i`, and its normalisation `scale.i` and `shift.i`. For each frame size s that
# was measured, it has that normalisation's `mean.i.s` and `variance.i.s`, and `ceiling.i.s`, the
# highest output of each channel that int8 must hold. `seen` has the hashes of pretraining images.
Weights = Mapping[str, np.ndarray]
SHIPPED = Path(__file__).with_name("sievenet-2.safetensors")
_NORM_FLOOR = 1e-5


class Convolution(NamedTuple):
    """Scaled so that every channel's output runs from 0 to 1."""

    kernel: np.ndarray
    bias: np.ndarray


def load(path: Path) -> Weights:
    """The file is read again only if it has changed."""
    try:
        weights = _read(path, path.stat().st_mtime_ns)
    except (OSError, SafetensorError, TypeError):
        weights = {}
    if not any(name.startswith(f"ceiling.{len(LAYERS) - 1}.") for name in weights):
        raise TaxasieveError(
            f"Cannot load {path} as weights of SieveNet. Name the backbone that the file "
            "belongs to, as in --backbone dinov2-small or --backbone resnet18.a1_in1k."
        )
    return weights


@lru_cache(maxsize=2)
def _read(path: Path, modified: int) -> Weights:
    return safetensors.numpy.load_file(path)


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
        factor = weights[f"scale.{i}"] / np.sqrt(variance + _NORM_FLOOR)
        kernel = weights[f"kernel.{i}"] * np.outer(factor / ceiling, below)[..., None, None]
        yield Convolution(kernel, (weights[f"shift.{i}"] - mean * factor) / ceiling)
        below = ceiling
