"""Walking the set bits of a word, and other integer arithmetic for compiled code."""

from llvmlite import ir
from numba import types

from thinned.kernels import tiles
from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import inline, u64
from thinned.kernels.layout import ROWS, Words

ceil_div = inline(tiles.ceil_div)


@llvm_code(returns=types.uint64, takes=[types.uint64])
def lowest_bit(call: Call, word: ir.Value) -> ir.Value:
    """The position of the lowest set bit of a word that is not zero."""
    return call.builder.cttz(word, call.context.get_constant(types.boolean, True))


@llvm_code(returns=types.int64, takes=[types.uint64])
def count_bits(call: Call, word: ir.Value) -> ir.Value:
    return call.builder.ctpop(word)


@inline
def first_bits(number: int) -> u64:
    """A word whose lowest min(number, 64) bits are set, for a number from 1 up."""
    return ~u64(0) >> u64(max(64 - number, 0))


@inline
def without_lowest_bit(word: u64) -> u64:
    return word & (word - u64(1))


@inline
def union_of_rows(words: Words, first: int) -> u64:
    """words[first] | ... | words[first + ROWS - 1]: the terms that any of the rows of a dense product needs."""
    word = u64(0)
    for row in range(ROWS):
        word |= words[u64(first + row)]
    return word
