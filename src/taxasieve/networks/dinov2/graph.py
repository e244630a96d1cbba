"""Writes DINOv2 as an ONNX graph, from frames to the tokens of some of its blocks."""

from typing import Literal

import numpy as np

from taxasieve.networks.dinov2.weights import (
    BLOCKS,
    HEAD_WIDTH,
    HEADS,
    NORM_FLOOR,
    PATCH,
    TAPPED,
    WIDTH,
    Block,
    Linear,
    Weights,
)
from taxasieve.networks.graphs import RUNTIME, Graph
from taxasieve.networks.trunk import WEIGHT_LEVELS

# `rounded` has the weights of `int8` and reckons in float. It is what a GPU runs.
Arithmetic = Literal["exact", "rounded", "int8"]


def write_graph(weights: Weights, side: int, colour: bool, arithmetic: Arithmetic) -> bytes:
    """In int8 it takes one frame a call, since frames in a batch would share their levels."""
    grid, channels = side // PATCH, 3 if colour else 1
    frames = 1 if arithmetic == "int8" else "n"
    graph = Graph(pixels=(np.uint8, [frames, side, side, channels]))
    strips = graph.Reshape("pixels", [0, grid, PATCH, grid, PATCH * channels])
    patches = graph.Reshape(graph.Transpose(strips, perm=[0, 1, 3, 2, 4]), [0, grid**2, -1])
    tokens = _linear(graph, graph.floats(patches), weights.patches(grid, colour), "exact")
    first = graph.Add(graph.Mul(_slice(graph, tokens, 0, 1), 0.0), weights.class_token)
    tokens, pooled = graph.Concat(first, tokens, axis=1), []
    for number in range(BLOCKS):
        tokens = _block(graph, tokens, weights.block(number), arithmetic)
        if number + 1 in TAPPED:
            normal = _norm(graph, tokens, weights.last_norm)
            mean = graph.ReduceMean(_slice(graph, normal, 1, grid**2 + 1), [1])
            pooled += [_slice(graph, normal, 0, 1), mean]
    features = graph.Flatten(graph.Concat(*pooled, axis=1))
    return graph.finished({"features": (features, [frames, len(pooled) * WIDTH])})


def _block(graph: Graph, tokens: str, block: Block, arithmetic: Arithmetic) -> str:
    together = _linear(graph, _norm(graph, tokens, block.first_norm), block.attend, arithmetic)
    heads = graph.Transpose(graph.Reshape(together, [0, 0, -1, HEAD_WIDTH]), perm=[0, 2, 1, 3])
    query, key, value = (_slice(graph, heads, k * HEADS, (k + 1) * HEADS) for k in range(3))
    attention = graph.Softmax(graph.FusedMatMul(query, key, transB=1, domain=RUNTIME))
    mixed = graph.Transpose(graph.MatMul(attention, value), perm=[0, 2, 1, 3])
    merged = _linear(graph, graph.Reshape(mixed, [0, 0, WIDTH]), block.merge, arithmetic)
    tokens = graph.Add(tokens, merged)

    wide = _linear(graph, _norm(graph, tokens, block.second_norm), block.widen, arithmetic)
    narrow = _linear(graph, graph.Gelu(wide, domain=RUNTIME), block.narrow, arithmetic)
    return str(graph.Add(tokens, narrow))


def _linear(graph: Graph, inputs: str, layer: Linear, arithmetic: Arithmetic) -> str:
    if arithmetic == "exact":
        return str(graph.Add(graph.MatMul(inputs, layer.matrix), layer.bias))
    steps = np.maximum(np.abs(layer.matrix).max(0), 1e-9) / WEIGHT_LEVELS
    levels = np.rint(layer.matrix / steps).astype(np.int8)
    if arithmetic == "rounded":
        matrix = graph.Mul(graph.floats(levels), steps)
        return str(graph.Add(graph.MatMul(inputs, matrix), layer.bias))
    weight = levels, steps, np.zeros(len(steps), np.int8)
    return str(graph.DynamicQuantizeMatMul(inputs, *weight, layer.bias, domain=RUNTIME))


def _norm(graph: Graph, tokens: str, norm: tuple[np.ndarray, np.ndarray]) -> str:
    return str(graph.LayerNormalization(tokens, *norm, epsilon=NORM_FLOOR))


def _slice(graph: Graph, tensor: str, start: int, end: int) -> str:
    return str(graph.Slice(tensor, [start], [end], [1]))
