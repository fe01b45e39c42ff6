"""The two steps of every product that skips zeros: list the non-zero values, then add up the rows that they select.

sums[j] += Σₖ values[k] × table[base + places[k] + j],  for j below TILE
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from thinned._support.types import Floats
from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import inline, kernel, u64
from thinned.kernels.vector import REGISTER, load, pointer, store, zeros
from thinned.torch.kernels.elements import Elements, to_float

Places = NDArray[np.int32]

# The sums of a tile stay in registers. Three parts suit 3×3 kernels, whose runs are three times the channels.
_PART = 32
TILE = 3 * _PART
GROUP = 8  # values that are listed at once; a list needs that much spare room
_ROWS_IN_L1 = 96 if REGISTER == 16 else 64
_MOST_ROWS, _SHORTEST_LIST = 256, 12
_N_SAMPLED = 512


class Lists(NamedTuple):
    """End to end: list i runs from bounds[i] to bounds[i + 1]. With several owners, each has a row of the arrays."""

    places: Places  # where, in a table, the row that a value multiplies begins
    values: Floats
    bounds: Places


def table_rows(density: float) -> int:
    """How many to work on at a time: as many as fit in L1, or more if the lists would be too short."""
    return min(max(round(_SHORTEST_LIST / max(density, 1e-3)), _ROWS_IN_L1), _MOST_ROWS)


@kernel
def sampled_density(values: Elements) -> float:
    """The share of a flat array that is not zero, from places that no row or channel count falls in step with."""
    n_found = 0
    for i in range(_N_SAMPLED):
        fraction = u64(i) * u64(0x9E3779B97F4A7C15) >> u64(40)
        n_found += to_float(values[fraction * u64(len(values)) >> u64(24)]) != 0
    return n_found / _N_SAMPLED


@inline
def lists_of(lists: Lists, owner: int) -> Lists:
    return Lists(lists.places[owner], lists.values[owner], lists.bounds[owner])


@llvm_code(returns=types.int64)
def _append_group(
    call: Call,
    listed_values: ir.Value,
    listed_places: ir.Value,
    length: ir.Value,
    values: ir.Value,
    places: ir.Value,
    first: ir.Value,
) -> ir.Value:
    """Write the non-zero lanes of `values`, and theirs of places[first:], from position `length`. Gives their number.

    A table has the order of the lanes for each pattern of zeros, so there is no branch to mispredict.
    """
    builder, byte = call.builder, ir.IntType(8)
    orders = [sorted(range(GROUP), key=lambda lane: not pattern >> lane & 1) for pattern in range(2**GROUP)]
    constant = cgutils.make_bytearray(bytes(lane for order in orders for lane in order))
    table = call.context.insert_unique_const(builder.module, "lane_orders", constant)
    pattern = builder.bitcast(builder.fcmp_unordered("!=", values, values.type(None)), byte)
    pattern = builder.zext(pattern, cgutils.intp_t)
    entry = builder.gep(builder.bitcast(table, ir.VectorType(byte, GROUP).as_pointer()), [pattern])
    order = builder.zext(builder.load(entry, align=1), ir.VectorType(cgutils.int32_t, GROUP))
    for argument, vector in enumerate((values, builder.load(pointer(call, 4, [first], GROUP), align=4))):
        packed = vector.type(None)
        for lane in map(cgutils.int32_t, range(GROUP)):
            chosen = builder.extract_element(vector, builder.extract_element(order, lane))
            packed = builder.insert_element(packed, chosen, lane)
        builder.store(packed, pointer(call, argument, [length], GROUP), align=4)
    return builder.ctpop(pattern)


@inline
def append_list(
    lists: Lists, number: int, source: Elements, start: int, places: Places, first: int, count: int
) -> None:
    """List `number` gets (places[first + i], source[start + i]) for the i below `count` whose value is not zero."""
    length, whole = np.int64(lists.bounds[number] if number else 0), count // GROUP * GROUP
    lists.bounds[number] = length
    for i in range(0, whole, GROUP):
        group = load(source, (start + i,), zeros(GROUP))
        length += _append_group(lists.values, lists.places, length, group, places, first + i)
    for i in range(whole, count):
        value = to_float(source[u64(start + i)])
        lists.values[u64(length)], lists.places[u64(length)] = value, places[u64(first + i)]
        length += value != 0
    lists.bounds[number + 1] = length


@inline
def add_listed(sums: Floats, at: int, table: Floats, base: int, lists: Lists, first: int, stop: int) -> None:
    """The module's formula for sums[at:], over the lists numbered from `first` to before `stop`."""
    part = zeros(_PART)
    low, middle, high = load(sums, (at,), part), load(sums, (at + _PART,), part), load(sums, (at + 2 * _PART,), part)
    for k in range(u64(lists.bounds[u64(first)]), u64(lists.bounds[u64(stop)])):
        value, row = lists.values[k], base + lists.places[k]
        low += value * load(table, (row,), part)
        middle += value * load(table, (row + _PART,), part)
        high += value * load(table, (row + 2 * _PART,), part)
    store(sums, (at,), low)
    store(sums, (at + _PART,), middle)
    store(sums, (at + 2 * _PART,), high)
