"""From PyTorch modules to the ONNX files that prediction runs."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization

from taxasieve.networks.timm.int8_accuracy import compensate, narrow_ranges

# Not Concat: the pooled layers differ widely in range, and must not share one scale.
_QUANTISED = ["Conv", "Add", "Relu", "Clip", "MaxPool", "GlobalAveragePool", "MatMul"]


def to_onnx(
    module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], outputs: Sequence[str]
) -> bytes:
    """Export a module whose inputs and outputs all have the batch as their first axis."""
    batch = {0: torch.export.Dim("n")}
    with _quiet():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=[batch] * len(inputs),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter notes inner shapes, which go stale when the graph is rewritten, and each node's
    # source lines, with the paths of this machine.
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    return bytes(model.SerializeToString())


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser give advice that is of no use to our users."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


class _Squares(quantization.CalibrationDataReader):
    def __init__(self, squares: np.ndarray) -> None:
        self._batches = ({"pixels": squares[i : i + 8]} for i in range(0, len(squares), 8))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def quantise(trunk: bytes, squares: np.ndarray) -> bytes:
    """An int8 version of a trunk, with its ranges taken from sample images.

    Weights use 7 bits, because processors without VNNI overflow on 8 and would answer differently.
    """
    model = onnx.load_from_string(trunk)
    _pool_globally(model.graph)
    if squares.shape[1] % 2 == 0:
        _fold_stem(model.graph)
    ranges = {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
        for name, (low, high) in narrow_ranges(model, squares).items()
    }
    with tempfile.TemporaryDirectory() as folder, _quiet():
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            copy.deepcopy(model),
            path,
            _Squares(squares),
            op_types_to_quantize=_QUANTISED,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": ranges},
        )
        rounded = onnx.load(path)
    compensate(model, rounded, squares)
    return bytes(rounded.SerializeToString())


def _pool_globally(graph: onnx.GraphProto) -> None:
    """The exporter writes a mean over the image as ReduceMean, which has no int8 kernel."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "ReduceMean" and node.input[-1] in constants:
            axes = numpy_helper.to_array(constants[node.input[-1]]).tolist()
            kept = all(each.i for each in node.attribute if each.name == "keepdims")
            if kept and sorted(axes) == [-2, -1]:
                pool = helper.make_node("GlobalAveragePool", node.input[:1], node.output, node.name)
                node.CopyFrom(pool)
    used = {name for node in graph.node for name in node.input}
    for name in constants.keys() - used:
        graph.initializer.remove(constants[name])


def _fold_stem(graph: onnx.GraphProto) -> None:
    """Rewrite a first convolution of stride 2 as an equal one of stride 1 on 2 x 2 pixel blocks.

    The fast int8 kernels need the input channels in fours, which grey and RGB images are not.
    """
    weights = {tensor.name: tensor for tensor in graph.initializer}
    place, conv = next(((i, n) for i, n in enumerate(graph.node) if n.op_type == "Conv"), (0, None))
    if conv is None or conv.input[1] not in weights:
        return
    settings = {each.name: helper.get_attribute_value(each) for each in conv.attribute}
    kernel = numpy_helper.to_array(weights[conv.input[1]])
    outputs, channels, side, _ = kernel.shape
    pad = side // 2
    usual = {"strides": [2, 2], "pads": [pad] * 4, "dilations": [1, 1], "group": 1}
    square = kernel.shape[2] == kernel.shape[3]
    if side % 2 == 0 or not square or any(settings.get(key) != usual[key] for key in usual):
        return
    widen = (pad % 2, 1 - pad % 2)
    half = (side + 1) // 2
    blocks = np.pad(kernel, ((0, 0), (0, 0), widen, widen)).reshape(
        outputs, channels, half, 2, half, 2
    )
    folded = blocks.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, 4 * channels, half, half)
    weights[conv.input[1]].CopyFrom(numpy_helper.from_array(folded, conv.input[1]))
    before = (pad + 1) // 2
    after = half - 1 - before
    gather = helper.make_node("SpaceToDepth", [conv.input[0]], ["blocks"], "blocks", blocksize=2)
    conv.CopyFrom(
        helper.make_node(
            "Conv",
            ["blocks", *conv.input[1:]],
            list(conv.output),
            conv.name,
            kernel_shape=[half, half],
            pads=[before, before, after, after],
        )
    )
    graph.node.insert(place, gather)
