"""A list of named tuples of arrays that compiled code can index.

A tuple of layers would be compiled again for every depth, and Numba's typed list in every process.
So each record is copied, as the struct that Numba passes around, into a row of a plain array.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from thinned.jit import kernel

_WORDS = 256


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    struct = arguments[2].type
    if context.get_abi_sizeof(struct) > 8 * _WORDS:
        raise TypeError(f"{signature.args[2]} does not fit in a row")
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = [arguments[1], arguments[1].type(0)]
    address = cgutils.get_item_pointer(context, builder, signature.args[0], table, index)
    return builder.bitcast(address, struct.as_pointer())


@intrinsic
def _write(typing_context: Any, table: Any, index: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row(context, builder, signature, arguments))

    return types.void(table, types.intp, record), generate


@intrinsic
def record_at(typing_context: Any, table: Any, index: Any, like: Any) -> Any:
    """The record in that row. `like` is any of the records, and gives their type."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_row(context, builder, *call))

    return like(table, types.intp, like), generate


@kernel
def _write_record(table: NDArray[np.int64], index: int, record: Any, like: Any) -> None:
    _write(table, index, (record, like)[index * 0])  # indexing compiles only if both have one type


def tabulate(records: Sequence[Any]) -> NDArray[np.int64]:
    """The table holds addresses: the records must outlive it."""
    table = np.zeros((len(records), _WORDS), np.int64)
    for index, record in enumerate(records):
        _write_record(table, index, record, records[0])
    return table
