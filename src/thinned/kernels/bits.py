"""Walking the set bits of a word."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from thinned.jit import inline


@intrinsic
def lowest(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.uint64(types.uint64), generate


@intrinsic
def count(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inline
def first_bits(number: int) -> np.uint64:
    """A word with that many low bits set, from 1 up; all of them from 64."""
    return ~np.uint64(0) >> np.uint64(max(64 - number, 0))


@inline
def without_lowest(word: np.uint64) -> np.uint64:
    return word & (word - np.uint64(1))


@inline
def transpose(words: NDArray[np.uint64]) -> None:
    """Transpose a 64 × 64 matrix of bits in place, by swapping ever smaller corners."""
    size, mask = 32, np.uint64(0xFFFFFFFF)
    while size:
        for corner in range(0, 64, 2 * size):
            for row in range(corner, corner + size):
                upper, lower = np.uint64(row), np.uint64(row + size)
                difference = ((words[upper] >> np.uint64(size)) ^ words[lower]) & mask
                words[upper] ^= difference << np.uint64(size)
                words[lower] ^= difference
        size //= 2
        mask ^= mask << np.uint64(size)
