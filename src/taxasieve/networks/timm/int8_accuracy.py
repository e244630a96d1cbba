"""Makes int8 networks more exact than plain rounding does, from a sample of images."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

_MOST_INPUTS, _PATCHES, _BLOCK = 2400, 6000, 64
_DAMPING = 0.02
_TAIL = 1e-4


def _tensors(
    model: onnx.ModelProto, names: Sequence[str], squares: np.ndarray
) -> Iterator[dict[str, np.ndarray]]:
    """The values of a float network's inner tensors, for a few images at a time."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = ort.InferenceSession(opened.SerializeToString(), options)
    for start in range(0, len(squares), 8):
        values = session.run(list(names), {"pixels": squares[start : start + 8]})
        yield dict(zip(names, values, strict=True))


def narrow_ranges(model: onnx.ModelProto, squares: np.ndarray) -> dict[str, tuple[float, float]]:
    """Ranges for the convolutions that feed a sum, without their rarest values.

    A few huge values would otherwise use up most of the 256 levels.
    """
    summed = {name for node in model.graph.node if node.op_type == "Add" for name in node.input}
    names = [n.output[0] for n in model.graph.node if n.op_type == "Conv" and n.output[0] in summed]
    if not names:
        return {}
    ends = [
        [np.quantile(values[name], [_TAIL, 1 - _TAIL / 10]) for name in names]
        for values in _tensors(model, names, squares[:64])
    ]
    return dict(zip(names, map(tuple, np.mean(ends, axis=0).tolist()), strict=True))


def compensate(exact: onnx.ModelProto, rounded: onnx.ModelProto, squares: np.ndarray) -> None:
    """Round the convolutions' weights in `rounded` again, so that their errors cancel.

    Neighbouring inputs are strongly correlated, so the error of rounding one weight can be passed
    on to those that are still to be rounded (optimal brain quantisation, as in GPTQ).
    """
    weights = {each.name: each for each in exact.graph.initializer}
    stored = {each.name: each for each in rounded.graph.initializer}
    layers = [
        node
        for node in exact.graph.node
        if node.op_type == "Conv"
        and f"{node.input[1]}_quantized" in stored
        and _settings(node).get("group", 1) == 1
        and len(weights[node.input[1]].dims) == 4
        and np.prod(weights[node.input[1]].dims[1:]) <= _MOST_INPUTS
    ]
    if not layers:
        return
    patches: list[list[torch.Tensor]] = [[] for _ in layers]
    generator = torch.Generator().manual_seed(0)
    for values in _tensors(exact, list(dict.fromkeys(n.input[0] for n in layers)), squares):
        for node, kept in zip(layers, patches, strict=True):
            found = _patches(torch.from_numpy(values[node.input[0]]), _settings(node))
            order = torch.randperm(len(found), generator=generator)
            kept.append(found[order[: 8 * _PATCHES // len(squares)]])
    for node, kept in zip(layers, patches, strict=True):
        name = node.input[1]
        kernel = torch.tensor(numpy_helper.to_array(weights[name]))
        scale = torch.tensor(numpy_helper.to_array(stored[f"{name}_scale"])).reshape(-1, 1)
        levels = _round(kernel.flatten(1) / scale, torch.cat(kept)).reshape(kernel.shape)
        result = stored[f"{name}_quantized"]
        result.CopyFrom(numpy_helper.from_array(levels.numpy().astype(np.int8), result.name))


def _settings(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _patches(maps: torch.Tensor, settings: Mapping[str, Any]) -> torch.Tensor:
    """(places, inputs): what a convolution sees at each place."""
    top, left, bottom, right = settings.get("pads", [0] * 4)
    columns = functional.unfold(
        functional.pad(maps, (left, right, top, bottom)),
        settings["kernel_shape"],
        dilation=settings.get("dilations", 1),
        stride=settings.get("strides", 1),
    )
    return columns.transpose(1, 2).flatten(0, 1)


def _round(levels: torch.Tensor, patches: torch.Tensor) -> torch.Tensor:
    """Whole numbers within ±64 whose product with `patches` is close to that of `levels`."""
    moments = patches.T @ patches
    order = moments.diagonal().argsort(descending=True, stable=True)
    moments = moments[order][:, order] / moments.diagonal().mean().clamp(min=1e-12)
    moments.diagonal().add_(_DAMPING)
    spread = torch.linalg.cholesky(
        torch.cholesky_inverse(torch.linalg.cholesky(moments)), upper=True
    )
    spread = (spread / spread.diagonal()[:, None]).numpy()
    rows = np.ascontiguousarray(levels[:, order].T.numpy())
    errors = np.zeros_like(rows)
    for start in range(0, len(rows), _BLOCK):
        end = min(start + _BLOCK, len(rows))
        rows[start:end] -= spread[:start, start:end].T @ errors[:start]
        for index in range(start, end):
            wanted = rows[index] - spread[start:index, index] @ errors[start:index]
            rows[index] = np.clip(np.rint(wanted), -64, 64)
            errors[index] = wanted - rows[index]
    return torch.from_numpy(rows.T)[:, order.argsort()]
