"""Walking the set bits of a word."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from thinned.jit import inline


@intrinsic
def lowest(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.uint64(types.uint64), generate


@inline
def without_lowest(word: np.uint64) -> np.uint64:
    return word & (word - np.uint64(1))
