"""A small way to write ONNX graphs as expressions."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

_OPSET, _IR_VERSION = 20, 9  # the first with RegexFullMatch


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    """`builder("Add", a, b)` adds a node and returns its output's name. An operand that is no name is a constant."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="thinned")

    def __call__(self, operation: str, *operands: ArrayLike, **attributes: Any) -> str:
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = f"thinned/{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operation, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self("Cast", value, to=element_type(dtype))

    def input(self, name: str, dtype: DTypeLike, *row_shape: int) -> str:
        if not name:  # to ONNX, that is an operand left out
            raise ValueError("ONNX export cannot take a column whose name is empty: give it a name, and fit again")
        self._graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *row_shape]))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, *row_shape: int) -> None:
        while name in (given.name for given in self._graph.input):
            name += "_"
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *row_shape]))

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self._graph, producer_name="thinned", opset_imports=opsets, ir_version=_IR_VERSION)
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: ArrayLike) -> str:
        name = f"thinned/constant/{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name
