"""Reading, writing and copying float32 or bfloat16. NumPy has no bfloat16, so that arrives as uint16."""

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import inline, routine
from thinned.kernels.transpose import transpose
from thinned.kernels.vector import REGISTER, load, narrowed, store, widened, zeros

Element = np.float32 | np.float64 | np.uint16 | float
Elements = NDArray[np.float32 | np.uint16]


@llvm_code(returns=lambda stored: types.float64 if stored == types.float64 else types.float32)
def to_float(call: Call, stored: ir.Value) -> ir.Value:
    return stored if stored.type == ir.DoubleType() else widened(call.builder, stored)


@llvm_code(returns=lambda value, like: like)
def to_element(call: Call, value: ir.Value, like: ir.Value) -> ir.Value:
    """The value as an array with elements such as `like` holds it."""
    return narrowed(call.builder, value, call.signature.return_type)


@inline
def copy_run(source: Elements, start: int, target: Elements, at: int, count: int) -> None:
    """target[at : at + count] = source[start : start + count]"""
    whole = count // REGISTER * REGISTER
    for i in range(0, whole, REGISTER):
        store(target, (at + i,), load(source, (start + i,), zeros(REGISTER)))
    for i in range(whole, count):
        store(target, (at + i,), load(source, (start + i,), zeros(1)))


@inline
def add_runs(first: Elements, start: int, second: Elements, offset: int, target: Elements, at: int, count: int) -> None:
    """target[at + i] = first[start + i] + second[offset + i], for i below `count`."""
    whole, register, single = count // REGISTER * REGISTER, zeros(REGISTER), zeros(1)
    for i in range(0, whole, REGISTER):
        store(target, (at + i,), load(first, (start + i,), register) + load(second, (offset + i,), register))
    for i in range(whole, count):
        store(target, (at + i,), load(first, (start + i,), single) + load(second, (offset + i,), single))


@routine
def copy_transposed(source: Elements, target: Elements, n_rows: int, n_columns: int) -> None:
    """target[:n_columns, :n_rows] = source[:n_rows, :n_columns].T, touching nothing beyond those."""
    whole_rows, whole_columns = n_rows // REGISTER * REGISTER, n_columns // REGISTER * REGISTER
    transpose(source, target, whole_rows, whole_columns)
    for row in range(n_rows):
        for column in range(whole_columns if row < whole_rows else 0, n_columns):
            store(target, (column, row), load(source, (row, column), zeros(1)))
