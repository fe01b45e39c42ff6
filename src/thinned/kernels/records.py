"""A list of layers that compiled code can index.

A tuple of layers would be compiled again for every depth, and Numba's typed list in every process.
So each layer is copied, as the struct that Numba passes around, into a row of a plain array.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from thinned.kernels.jit import kernel
from thinned.kernels.layout import Layer, Parameters, Units

_WORDS = 256
_VECTOR, _MATRIX = types.float32[::1], types.float32[:, ::1]
_SHAPE, _NOISE = [types.int64] * 3, [types.uint32, types.float32, types.boolean, types.float32]
_UNITS = types.NamedTuple([*_SHAPE, _MATRIX, types.uint64[:, ::1], _MATRIX, *_NOISE], Units)
_PARAMETERS = types.NamedUniTuple(types.float32[:, :, ::1], 3, Parameters)
_LAYER = types.NamedTuple(
    [_UNITS, _UNITS, _PARAMETERS, _PARAMETERS, _VECTOR, _MATRIX, types.float64, types.float64], Layer
)


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    struct = context.get_value_type(_LAYER)
    if context.get_abi_sizeof(struct) > 8 * _WORDS:
        raise TypeError("a layer does not fit in a row")
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = [arguments[1], arguments[1].type(0)]
    address = cgutils.get_item_pointer(context, builder, signature.args[0], table, index)
    return builder.bitcast(address, struct.as_pointer())


@intrinsic
def _write(typing_context: Any, table: Any, index: Any, layer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row(context, builder, signature, arguments))

    return (types.void(table, types.intp, layer), generate) if layer == _LAYER else None


@intrinsic
def layer_at(typing_context: Any, table: Any, index: Any) -> Any:
    return _LAYER(table, types.intp), lambda context, builder, *call: builder.load(_row(context, builder, *call))


@kernel
def _write_layer(table: NDArray[np.int64], index: int, layer: Layer) -> None:
    _write(table, index, layer)


def tabulate(layers: Sequence[Layer]) -> NDArray[np.int64]:
    """The table holds addresses: the layers must outlive it."""
    table = np.zeros((len(layers), _WORDS), np.int64)
    for index, layer in enumerate(layers):
        _write_layer(table, index, layer)
    return table
