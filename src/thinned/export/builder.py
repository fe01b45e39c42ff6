"""A small way to write ONNX graphs as expressions."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_OPSET, _IR_VERSION = 20, 9  # the first with RegexFullMatch


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    """`builder("Add", a, b)` adds a node and returns its output's name. An operand that is no name is a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def __call__(self, operation: str, *operands: Any, **attributes: Any) -> str:
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self._nodes.append(helper.make_node(operation, names, [f"thinned/{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=element_type(dtype))

    def input(self, name: str, dtype: Any, *row_shape: int) -> str:
        if not name:  # to ONNX, that is an operand left out
            raise ValueError("ONNX export cannot take a column whose name is empty: give it a name, and fit again")
        self._inputs.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *row_shape]))
        return name

    def output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        while name in (given.name for given in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *row_shape]))

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "thinned", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, producer_name="thinned", opset_imports=opsets, ir_version=_IR_VERSION)
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"thinned/constant/{len(self._constants)}"))
        return self._constants[-1].name
