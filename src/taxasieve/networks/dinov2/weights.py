"""Fetches DINOv2-small's published weights, and reads them as the matrices of its layers."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from PIL import Image
from safetensors import SafetensorError

from taxasieve.core.errors import TaxasieveError, log

NAME, _REPOSITORY, _FILE = "dinov2-small", "facebook/dinov2-small", "model.safetensors"
PATCH, WIDTH, HEADS, BLOCKS = 14, 384, 6, 12
HEAD_WIDTH = WIDTH // HEADS
NORM_FLOOR = 1e-6
# The class token and the mean patch token after each of these blocks, counted from 1, are the
# features. The earlier ones keep fine texture, which the last has traded for meaning.
TAPPED = (6, 9, 12)
# The colours of ImageNet, by which it was trained.
_MEAN, _SPREAD = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


class Linear(NamedTuple):
    """x @ matrix + bias."""

    matrix: np.ndarray
    bias: np.ndarray


class Block(NamedTuple):
    """Each norm is a scale and a shift. `attend` gives queries, keys and values side by side."""

    first_norm: tuple[np.ndarray, np.ndarray]
    attend: Linear
    merge: Linear
    second_norm: tuple[np.ndarray, np.ndarray]
    widen: Linear
    narrow: Linear


def published_file() -> Path:
    """The file in Hugging Face's cache. The network is used only if it is not there yet."""
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(_REPOSITORY, _FILE), str):
        return Path(cached)
    try:
        # This asks once, where a download would keep trying for a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(_REPOSITORY, _FILE), timeout=10)
        log.info(f"Downloading the network {NAME} (88 MB). This is done once.")
        return Path(hub.hf_hub_download(_REPOSITORY, _FILE))
    except Exception as error:  # The types depend on the version of the hub's client.
        raise TaxasieveError(
            f"{NAME} could not be downloaded. Check the network connection. Without one, fetch "
            f"{_FILE} from https://huggingface.co/{_REPOSITORY} elsewhere, and train with "
            f"--backbone {NAME} --weights {_FILE}."
        ) from error


def load(path: Path) -> "Weights":
    try:
        tensors = safetensors.numpy.load_file(path)
        whole = tensors[f"{block_prefix(BLOCKS - 1)}.norm1.bias"].shape == (WIDTH,)
    except (OSError, SafetensorError, TypeError, KeyError):
        whole = False
    if not whole:
        raise TaxasieveError(
            f"Cannot load {path} as weights of {NAME}. It must be {_FILE} from "
            f"https://huggingface.co/{_REPOSITORY}, with all of its 88 MB."
        )
    return Weights(tensors)


def block_prefix(number: int) -> str:
    return f"encoder.layer.{number}"


class Weights:
    def __init__(self, tensors: Mapping[str, np.ndarray], tuned: bool = False) -> None:
        """`tensors` are named as in the published file."""
        self.tuned = tuned
        self.tensors = {name: each.astype(np.float32, copy=False) for name, each in tensors.items()}

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def _linear(self, name: str, scale: np.ndarray | float = 1.0) -> Linear:
        weight, bias = self._pair(name)
        return Linear(weight.T * scale, bias * scale)

    @property
    def last_norm(self) -> tuple[np.ndarray, np.ndarray]:
        return self._pair("layernorm")

    @property
    def class_token(self) -> np.ndarray:
        """(1, 1, `WIDTH`), with its position."""
        positions = self.tensors["embeddings.position_embeddings"]
        return np.asarray(self.tensors["embeddings.cls_token"] + positions[:, :1])

    def patches(self, grid: int, colour: bool) -> Linear:
        """From the levels of each of `grid` x `grid` patches to its token, with its position."""
        weight, bias = self._pair("embeddings.patch_embeddings.projection")
        kernel = weight.transpose(2, 3, 1, 0) / _SPREAD[:, None]
        bias = bias - np.einsum("yxcw,c->w", kernel, _MEAN)
        learnt = self.tensors["embeddings.position_embeddings"][0, 1:]
        side = round(len(learnt) ** 0.5)
        # Resizing the identity gives the weights with which a smooth resize mixes the rows.
        unit = Image.fromarray(np.eye(side, dtype=np.float32))
        mix = np.asarray(unit.resize((side, grid), Image.Resampling.BICUBIC))
        matrix = (kernel if colour else kernel.sum(2)).reshape(-1, WIDTH)
        return Linear(matrix, bias + np.kron(mix, mix) @ learnt)

    def block(self, number: int) -> Block:
        layer = block_prefix(number)
        query = self._linear(f"{layer}.attention.attention.query", HEAD_WIDTH**-0.5)
        key, value = (self._linear(f"{layer}.attention.attention.{x}") for x in ("key", "value"))
        first, second = (self.tensors[f"{layer}.layer_scale{k}.lambda1"] for k in (1, 2))
        return Block(
            self._pair(f"{layer}.norm1"),
            Linear(*map(np.hstack, zip(query, key, value, strict=True))),
            self._linear(f"{layer}.attention.output.dense", first),
            self._pair(f"{layer}.norm2"),
            self._linear(f"{layer}.mlp.fc1"),
            self._linear(f"{layer}.mlp.fc2", second),
        )
