"""Writes SieveNet as ONNX, in float and in int8, from its weights alone."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from taxasieve.core.files import write_bytes, write_json
from taxasieve.imaging.framing import BACKGROUND, ZERO
from taxasieve.networks.graphs import Graph
from taxasieve.training.config import Network
from taxasieve.training.sievenet.layers import BLOCK, INPUT_SCALE, LAYERS, Layer
from taxasieve.training.sievenet.weights import Convolution, Weights, convolutions
from taxasieve.training.trunks import FLOAT, INT8, RECORD, WEIGHTS

# The layers whose mean, and whose maximum, over the frame are features. Early layers keep the
# texture that an instrument unlike the pretraining ones needs.
_MEANS, _MAXIMA = (2, 5, 8, 9), (2, 5)
_STEP, _NOUGHT = np.float32(1 / 255), np.uint8(0)
# A mean lies far below its channel's ceiling, so it gets finer levels.
_MEAN_STEP = _STEP / 2
# Weights use 7 bits, because processors without VNNI overflow on 8 and would answer differently.
_LEVELS = 63
# A colour feature counts how far pixels go towards one hue, beyond a multiple of their contrast.
_HUES, _SATURATIONS = 12, (-0.1, 0.0, 0.1, 0.25, 0.5)


def freeze(weights: Weights, folder: Path, settings: Network, colour: bool) -> None:
    """Fill a trunk's folder. The head learns from the int8 features, so those need no check."""
    for name, int8 in ((FLOAT, False), (INT8, True)):
        write_bytes(folder / name, network(weights, settings.side, colour, int8))
    own = {name: value for name, value in weights.items() if name != "seen"}
    write_bytes(folder / WEIGHTS, safetensors.numpy.save(own))
    write_json(folder / RECORD, {"int8": settings.int8})


def network(weights: Weights, size: int, colour: bool, int8: bool) -> bytes:
    """From frames, (n, size, size, channels) uint8, to (n, features)."""
    graph = Graph(pixels=(np.uint8, ["n", size, size, 3 if colour else 1]))
    grey, side = graph.Slice("pixels", [0], [1], [3]) if colour else "pixels", size // BLOCK
    blocks = graph.Transpose(
        graph.Reshape(grey, [-1, side, BLOCK, side, BLOCK]), perm=[0, 1, 3, 2, 4]
    )
    maps = graph.Transpose(graph.Reshape(blocks, [-1, side, side, BLOCK**2]), perm=[0, 3, 1, 2])
    levels = np.float32(1 / INPUT_SCALE), np.uint8(ZERO)
    if not int8:
        maps = graph.DequantizeLinear(maps, *levels)
    pooled, width = [], 0
    for i, (layer, folded) in enumerate(zip(LAYERS, convolutions(weights, size), strict=True)):
        if int8:
            maps, levels = _rounded(graph, maps, levels, layer, folded), (_STEP, _NOUGHT)
        else:
            maps = graph.Clip(graph.Conv(maps, *folded, **_shape(layer)), 0.0, 1.0)
        side = -(-side // layer.stride)
        if i in _MEANS:
            pooled.append(_mean(graph, maps, int8))
        if i in _MAXIMA:
            highest = graph.MaxPool(maps, kernel_shape=[side, side])
            pooled.append(graph.DequantizeLinear(highest, *levels) if int8 else highest)
        width += layer.width * ((i in _MEANS) + (i in _MAXIMA))
    if colour:
        pooled += _hues(graph)
        width += 2 * _HUES * len(_SATURATIONS)
    features = graph.Concat(*map(graph.Flatten, pooled), axis=1)
    return graph.finished({"features": (features, ["n", width])})


def _shape(layer: Layer) -> dict[str, list[int]]:
    return {"strides": [layer.stride] * 2, "pads": [layer.kernel // 2] * 4}


def _rounded(
    graph: Graph, maps: str, levels: tuple[np.float32, np.uint8], layer: Layer, folded: Convolution
) -> str:
    """An int8 layer. Holding its output to 256 levels is its ReLU."""
    steps = np.maximum(np.abs(folded.kernel).max((1, 2, 3)), 1e-6) / _LEVELS
    exact = (folded.kernel / steps[:, None, None, None]).reshape(len(steps), -1, layer.kernel**2)
    # Neighbouring pixels are alike, so each weight passes its rounding error on to the next.
    kernel = np.diff(np.rint(exact.cumsum(2, dtype=float)), axis=2, prepend=0).astype(np.int8)
    bias = np.rint(folded.bias / (steps * levels[0])).astype(np.int32)
    weight = kernel.reshape(folded.kernel.shape), steps, np.zeros(len(steps), np.int8)
    return str(graph.QLinearConv(maps, *levels, *weight, _STEP, _NOUGHT, bias, **_shape(layer)))


def _mean(graph: Graph, maps: str, int8: bool) -> str:
    if not int8:
        return str(graph.Min(graph.GlobalAveragePool(maps), 255 * _MEAN_STEP))
    # ONNX Runtime turns this into one int8 operation.
    mean = graph.GlobalAveragePool(graph.DequantizeLinear(maps, _STEP, _NOUGHT))
    rounded = graph.QuantizeLinear(mean, _MEAN_STEP, _NOUGHT)
    return str(graph.DequantizeLinear(rounded, _MEAN_STEP, _NOUGHT))


def _hues(graph: Graph) -> list[str]:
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
