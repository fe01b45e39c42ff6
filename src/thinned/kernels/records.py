"""A list of layers that compiled code can index.

A tuple of layers would be compiled again for every depth, and Numba's typed list in every process.
So each layer is copied, as the struct that Numba passes around, into a row of a plain array.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import kernel
from thinned.kernels.layout import Layer, Parameters, Units

Table = NDArray[np.int64]  # (layers, _ROW_LENGTH)
_ROW_LENGTH = 256

# The Numba type of a `Layer`, field by field.
_VECTOR, _MATRIX = types.float32[::1], types.float32[:, ::1]
_NOISE = [types.uint32, types.float32, types.boolean, types.float32]
_UNITS = types.NamedTuple([*[types.int64] * 3, _MATRIX, types.uint64[:, ::1], _MATRIX, *_NOISE], Units)
_PARAMETERS = types.NamedUniTuple(types.float32[:, :, ::1], 3, Parameters)
_LAYER = types.NamedTuple([_UNITS, _UNITS, _PARAMETERS, _PARAMETERS, _VECTOR, _MATRIX, *[types.float64] * 2], Layer)
_TABLE = types.int64[:, ::1]


def _row(call: Call, index: ir.Value) -> ir.Value:
    """A pointer to a row of the table, which is the call's first argument."""
    struct = call.context.get_value_type(_LAYER)
    if call.context.get_abi_sizeof(struct) > 8 * _ROW_LENGTH:
        raise TypeError("a layer does not fit in a row")
    return call.builder.bitcast(call.address(0, [index, index.type(0)]), struct.as_pointer())


@llvm_code(returns=types.void, takes=[_TABLE, types.intp, _LAYER])
def _write(call: Call, table: ir.Value, index: ir.Value, layer: ir.Value) -> None:
    call.builder.store(layer, _row(call, index))


@llvm_code(returns=_LAYER, takes=[_TABLE, types.intp])
def layer_at(call: Call, table: ir.Value, index: ir.Value) -> ir.Value:
    return call.builder.load(_row(call, index))


@kernel
def _write_layer(table: Table, index: int, layer: Layer) -> None:
    """table[index] = layer. Python cannot call `_write` itself."""
    _write(table, index, layer)


def tabulate(layers: list[Layer]) -> Table:
    """The table holds addresses: the layers must outlive it."""
    table = np.zeros((len(layers), _ROW_LENGTH), np.int64)
    for index, layer in enumerate(layers):
        _write_layer(table, index, layer)
    return table
