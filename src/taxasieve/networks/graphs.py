"""Writes ONNX networks by hand, so that training needs no PyTorch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

_OPSET, _FILE_VERSION = 18, 9
# The `domain` of ONNX Runtime's own operators.
RUNTIME = "com.microsoft"
Shape = Sequence[int | str]


class Graph:
    """Operators are methods, as in `graph.Add(a, b)`. They take and return the names of tensors.

    An argument that is no name is a constant, and is stored as float32 unless it is whole.
    """

    def __init__(self, **inputs: tuple[type, Shape]) -> None:
        self._inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape
            )
            for name, (kind, shape) in inputs.items()
        ]
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def __getattr__(self, operator: str) -> Any:
        def apply(*arguments: Any, **attributes: Any) -> str:
            names = [each if isinstance(each, str) else self._stored(each) for each in arguments]
            result = f"{operator}{len(self._nodes)}"
            self._nodes.append(helper.make_node(operator, names, [result], **attributes))
            return result

        return apply

    def _stored(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def floats(self, tensor: str | np.ndarray) -> str:
        return str(self.Cast(tensor, to=TensorProto.FLOAT))

    def finished(self, outputs: Mapping[str, tuple[str, Shape]]) -> bytes:
        """The file. `outputs` gives each output's name its float tensor and shape."""
        renamed = [helper.make_node("Identity", [t], [name]) for name, (t, _) in outputs.items()]
        declared = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, (_, shape) in outputs.items()
        ]
        graph = helper.make_graph(
            self._nodes + renamed, "taxasieve", self._inputs, declared, self._constants
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        if any(node.domain == RUNTIME for node in self._nodes):
            opsets.append(helper.make_opsetid(RUNTIME, 1))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_FILE_VERSION)
        return bytes(model.SerializeToString())
