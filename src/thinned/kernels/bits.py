"""Walking the set bits of a word, and other integer arithmetic for compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from thinned.kernels.jit import inline
from thinned.kernels.layout import ROWS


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
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@inline
def first_bits(number: int) -> np.uint64:
    """A word with that many low bits set, from 1 up; all of them from 64."""
    return ~np.uint64(0) >> np.uint64(max(64 - number, 0))


@inline
def without_lowest(word: np.uint64) -> np.uint64:
    return word & (word - np.uint64(1))


@inline
def union(words: NDArray[np.uint64], first: int) -> np.uint64:
    """Of the rows that go together in a dense product."""
    word = np.uint64(0)
    for row in range(ROWS):
        word |= words[np.uint64(first + row)]
    return word
