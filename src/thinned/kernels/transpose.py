"""Transposing floats and bits, in registers."""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from thinned._support.types import Floats
from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import routine
from thinned.kernels.layout import BLOCK
from thinned.kernels.vector import LINE, REGISTER, pointer, read_lanes, shuffle, write_lanes


@llvm_code(returns=types.void)
def _transpose_square(call: Call, source: ir.Value, target: ir.Value, row: ir.Value, column: ir.Value) -> None:
    """target[column + j, row + i] = source[row + i, column + j], for i and j below `REGISTER`.

    Weaving the upper half of the rows with the lower half, log₂(n) times, transposes n of them.
    """
    builder = call.builder
    height = builder.extract_value(call.array(0).shape, 0)
    rows = []
    for offset in range(REGISTER):
        wanted = builder.add(row, row.type(offset))
        index = [builder.select(builder.icmp_signed("<", wanted, height), wanted, row), column]
        rows.append(read_lanes(call, 0, index, REGISTER))
    half = REGISTER // 2
    weaves = [[start + lane // 2 + lane % 2 * REGISTER for lane in range(REGISTER)] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [shuffle(builder, rows[i], weave, rows[i + half]) for i in range(half) for weave in weaves]
    for offset, lanes in enumerate(rows):
        write_lanes(call, 1, [builder.add(column, column.type(offset)), row], lanes)


@routine
def transpose(source: Floats, target: Floats, n_rows: int, n_columns: int) -> None:
    """target[:n_columns, :n_rows] = source[:n_rows, :n_columns].T

    Both counts are rounded up to whole registers. In place of a row that `source` lacks, another is repeated.
    """
    for first in range(0, n_rows, LINE):  # a line of the target is finished while it is in the cache
        for column in range(0, n_columns, REGISTER):
            for row in range(first, min(first + LINE, n_rows), REGISTER):
                _transpose_square(source, target, row, column)


@llvm_code(returns=types.void)
def transpose_bits(call: Call, source: ir.Value, target: ir.Value) -> None:
    """Bit i of target[j] = bit j of source[i], for the first 64 words of each.

    The two off-diagonal corners of the matrix change places, then those of each quarter, and so on.
    """
    builder = call.builder
    words = builder.load(pointer(call, 0, [cgutils.intp_t(0)], BLOCK), align=8)
    for size in (32, 16, 8, 4, 2, 1):
        is_lower = [bool(row & size) for row in range(BLOCK)]
        swapped = [sum(1 << bit for bit in range(BLOCK) if is_lower[bit] != lower) for lower in is_lower]
        moved = shuffle(builder, words, [row ^ size for row in range(BLOCK)])
        moved = builder.shl(moved, words.type([0 if lower else size for lower in is_lower]))
        moved = builder.lshr(moved, words.type([size if lower else 0 for lower in is_lower]))
        words = builder.xor(words, builder.and_(builder.xor(words, moved), words.type(swapped)))
    builder.store(words, pointer(call, 1, [cgutils.intp_t(0)], BLOCK), align=8)
