"""Transposing floats and bits, in registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from thinned._support.types import Floats
from thinned.kernels.jit import routine
from thinned.kernels.layout import BLOCK
from thinned.kernels.vector import REGISTER, pointer, shuffle


@intrinsic
def _transpose_square(typing_context: Any, source: Any, target: Any, row: Any, column: Any) -> Any:
    """Weaving the upper half of the rows with the lower half, log₂(n) times, transposes n of them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target, row, column = arguments
        height = cgutils.unpack_tuple(builder, context.make_array(signature.args[0])(context, builder, source).shape)[0]
        rows, half = [], REGISTER // 2
        for offset in range(REGISTER):
            wanted = builder.add(row, row.type(offset))
            index = [builder.select(builder.icmp_signed("<", wanted, height), wanted, row), column]
            rows.append(builder.load(pointer(context, builder, signature.args[0], source, index, REGISTER), align=4))
        weaves = [[start + lane // 2 + lane % 2 * REGISTER for lane in range(REGISTER)] for start in (0, half)]
        for _ in range(half.bit_length()):
            rows = [shuffle(builder, rows[i], weave, rows[i + half]) for i in range(half) for weave in weaves]
        for offset, lanes in enumerate(rows):
            index = [builder.add(column, column.type(offset)), row]
            builder.store(lanes, pointer(context, builder, signature.args[1], target, index, REGISTER), align=4)

    return types.void(source, target, types.intp, types.intp), generate


@routine
def transpose(source: Floats, target: Floats, n_rows: int, n_columns: int) -> None:
    """`target = source[:n_rows, :n_columns].T`, rounded up to whole registers. Missing rows repeat another."""
    for row in range(0, n_rows, REGISTER):
        for column in range(0, n_columns, REGISTER):
            _transpose_square(source, target, row, column)


@intrinsic
def transpose_bits(typing_context: Any, source: Any, target: Any) -> Any:
    """The first 64 words are a matrix, whose ever smaller corners change places."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        origin = [ir.IntType(64)(0)]
        pairs = zip(signature.args, arguments, strict=True)
        source, target = (pointer(context, builder, *pair, origin, BLOCK) for pair in pairs)
        words = builder.load(source, align=8)
        for size in (32, 16, 8, 4, 2, 1):
            is_lower = np.arange(BLOCK) & size > 0
            swapped = [sum(1 << bit for bit in range(BLOCK) if is_lower[bit] != lower) for lower in is_lower]
            moved = shuffle(builder, words, [row ^ size for row in range(BLOCK)])
            moved = builder.shl(moved, words.type([0 if lower else size for lower in is_lower]))
            moved = builder.lshr(moved, words.type([size if lower else 0 for lower in is_lower]))
            words = builder.xor(words, builder.and_(builder.xor(words, moved), words.type(swapped)))
        builder.store(words, target, align=8)

    return types.void(source, target), generate
