"""SieveNet as a trunk. Its ONNX graphs are written from its weights alone, without PyTorch."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from taxasieve.imaging.framing import BACKGROUND, ZERO
from taxasieve.networks.sievenet.weights import (
    BLOCK,
    INPUT_SCALE,
    LAYERS,
    SHIPPED,
    Convolution,
    Layer,
    Weights,
    convolutions,
    load,
)
from taxasieve.networks.timm.trunk import Timm
from taxasieve.networks.trunk import WEIGHT_LEVELS, Trunk
from taxasieve.store.images import Pixels

if TYPE_CHECKING:
    from taxasieve.networks.graphs import Graph

# The features are the mean or the maximum over the frame of these layers, in this order, each with
# its weight for look-alikes. Early layers keep the texture that an unfamiliar instrument needs.
_POOLED = {
    (2, "mean"): 0.4,
    (2, "maximum"): 0.4,
    (5, "mean"): 1.0,
    (5, "maximum"): 0.7,
    (8, "mean"): 1.5,
    (9, "mean"): 2.0,
}
_STEP, _NOUGHT = np.float32(1 / 255), np.uint8(0)
# A mean lies far below its channel's ceiling, so it gets finer levels.
_MEAN_STEP = _STEP / 2
# A colour feature counts how far pixels go towards one hue, beyond a multiple of their contrast.
_HUES, _SATURATIONS = 12, (-0.1, 0.0, 0.1, 0.25, 0.5)
_COLOUR_FEATURES = 2 * _HUES * len(_SATURATIONS)


def _recipes(views: int, head: dict[str, Any], *companions: dict[str, Any]) -> dict[str, Any]:
    """Its features suit plankton already, so a head needs less training and overfits sooner."""
    quick = {
        "views": views,
        "network": {"size": 64},
        "head": {"epochs": 10, "dropout": 0.5, **head},
        "detector": {"distance": 1.5},
    }
    return {
        "quick": quick,
        "fast": {
            "network": {"size": 48},
            "head": {"epochs": 10, "hidden": 256, "views": 4, **head},
            "detector": quick["detector"],
        },
        "accurate": {
            **quick,
            "views": 8,
            "minutes": 55,
            "network": {"size": 80, "fine_tuning": {"epochs": 40, "batch": 256, "rate": 6e-3}},
            "companions": list(companions),
        },
    }


class SieveNet(Trunk):
    name = SHIPPED.stem
    framing = "aligned"
    patch = BLOCK
    recipes: ClassVar[dict[str, Any]] = _recipes(
        4, {"discriminant": True}, {"backbone": name, "size": 64}
    )
    options = ("epochs", "batch", "rate", "weight_decay")
    tuning = "sievenet"
    # The two kinds of frame take turns, since they err differently.
    view_order: ClassVar[tuple[int, ...]] = (0, 5, 1, 4, 2, 7, 3, 6)

    @cached_property
    def tensors(self) -> Weights:
        """Those of its weights file, until fine-tuning replaces them."""
        return load(self.weights_file())

    def weights_file(self) -> Path:
        return super().weights_file() or SHIPPED.with_stem(self.name)

    def float_graph(self) -> bytes:
        return write_graph(self.tensors, self.side, self.colour, int8=False)

    def int8_graph(self, frames: Pixels | None) -> bytes:
        """It needs no frames, since the weights file holds each layer's range of values."""
        return write_graph(self.tensors, self.side, self.colour, int8=True)

    def weights(self) -> Weights:
        return {name: value for name, value in self.tensors.items() if name != "seen"}

    def blocks(self) -> list[tuple[int, float]]:
        pooled = [(LAYERS[i].width, weight) for (i, _), weight in _POOLED.items()]
        return [*pooled, (_COLOUR_FEATURES, 1.0)] if self.colour else pooled

    def pretraining_hashes(self) -> np.ndarray:
        return self.tensors.get("seen", super().pretraining_hashes())


class FirstSieveNet(SieveNet):
    """The earlier weights, on which stored runs, studies and explorations were built."""

    name = "sievenet-1"
    recipes = _recipes(8, {}, {"backbone": name, "size": 64}, {"backbone": Timm.name})
    view_order, changes_by_views = (), 0.97


def write_graph(weights: Weights, size: int, colour: bool, int8: bool) -> bytes:
    """From frames, (n, size, size, channels) uint8, to (n, features)."""
    # Imported only now, since onnx is slow to load and every configuration loads this module.
    from taxasieve.networks.graphs import Graph

    graph = Graph(pixels=(np.uint8, ["n", size, size, 3 if colour else 1]))
    grey, side = graph.Slice("pixels", [0], [1], [3]) if colour else "pixels", size // BLOCK
    blocks = graph.Transpose(
        graph.Reshape(grey, [-1, side, BLOCK, side, BLOCK]), perm=[0, 1, 3, 2, 4]
    )
    maps = graph.Transpose(graph.Reshape(blocks, [-1, side, side, BLOCK**2]), perm=[0, 3, 1, 2])
    levels = np.float32(1 / INPUT_SCALE), np.uint8(ZERO)
    if not int8:
        maps = graph.DequantizeLinear(maps, *levels)
    pooled, width = [], sum(LAYERS[i].width for i, _ in _POOLED)
    for i, (layer, folded) in enumerate(zip(LAYERS, convolutions(weights, size), strict=True)):
        if int8:
            maps, levels = _rounded(graph, maps, levels, layer, folded), (_STEP, _NOUGHT)
        else:
            maps = graph.Clip(graph.Conv(maps, *folded, **_shape(layer)), 0.0, 1.0)
        side = -(-side // layer.stride)
        if (i, "mean") in _POOLED:
            pooled.append(_mean(graph, maps, int8))
        if (i, "maximum") in _POOLED:
            highest = graph.MaxPool(maps, kernel_shape=[side, side])
            pooled.append(graph.DequantizeLinear(highest, *levels) if int8 else highest)
    if colour:
        pooled += _hues(graph)
        width += _COLOUR_FEATURES
    features = graph.Concat(*map(graph.Flatten, pooled), axis=1)
    return graph.finished({"features": (features, ["n", width])})


def _shape(layer: Layer) -> dict[str, list[int]]:
    return {"strides": [layer.stride] * 2, "pads": [layer.kernel // 2] * 4}


def _rounded(
    graph: "Graph",
    maps: str,
    levels: tuple[np.float32, np.uint8],
    layer: Layer,
    folded: Convolution,
) -> str:
    """An int8 layer. Clipping its output to 0-255 does the work of its ReLU."""
    steps = np.maximum(np.abs(folded.kernel).max((1, 2, 3)), 1e-6) / WEIGHT_LEVELS
    exact = (folded.kernel / steps[:, None, None, None]).reshape(len(steps), -1, layer.kernel**2)
    # Neighbouring pixels are alike, so each weight passes its rounding error on to the next.
    kernel = np.diff(np.rint(exact.cumsum(2, dtype=float)), axis=2, prepend=0).astype(np.int8)
    bias = np.rint(folded.bias / (steps * levels[0])).astype(np.int32)
    weight = kernel.reshape(folded.kernel.shape), steps, np.zeros(len(steps), np.int8)
    return str(graph.QLinearConv(maps, *levels, *weight, _STEP, _NOUGHT, bias, **_shape(layer)))


def _mean(graph: "Graph", maps: str, int8: bool) -> str:
    if not int8:
        return str(graph.Min(graph.GlobalAveragePool(maps), 255 * _MEAN_STEP))
    # ONNX Runtime turns this into one int8 operation.
    mean = graph.GlobalAveragePool(graph.DequantizeLinear(maps, _STEP, _NOUGHT))
    rounded = graph.QuantizeLinear(mean, _MEAN_STEP, _NOUGHT)
    return str(graph.DequantizeLinear(rounded, _MEAN_STEP, _NOUGHT))


def _hues(graph: "Graph") -> list[str]:
    """SieveNet itself is grey, as its pretraining images were. These features are not learnt."""
    angles = 2 * np.pi * np.arange(_HUES) / _HUES
    units = [(-beyond, np.cos(each), np.sin(each)) for each in angles for beyond in _SATURATIONS]
    planes = graph.Transpose(graph.floats("pixels"), perm=[0, 3, 1, 2])
    coarse = graph.AveragePool(planes, kernel_shape=[BLOCK] * 2, strides=[BLOCK] * 2)
    offsets = graph.Sub(coarse, np.reshape(BACKGROUND, (3, 1, 1)).astype(float))
    maps = graph.Relu(graph.Conv(offsets, np.reshape(units, (-1, 3, 1, 1)) / INPUT_SCALE))
    contrast = graph.GlobalAveragePool(graph.Abs(graph.Slice(offsets, [0], [1], [1])))
    area = graph.Add(graph.Div(contrast, INPUT_SCALE), 0.01)
    mean = graph.Div(graph.GlobalAveragePool(maps), area)
    return [mean, graph.Div(graph.GlobalMaxPool(maps), 3.0)]
