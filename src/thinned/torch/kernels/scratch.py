"""Working memory for the kernels, which cannot allocate. Each calling thread keeps its own, warm in the cache."""

import math
import threading

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.tiles import aligned_zeros, ceil_div
from thinned.kernels.vector import LINE
from thinned.torch.kernels.lists import GROUP, Lists

_MOST_KEPT = 2**22  # floats, for one purpose
_kept = threading.local()


def scratch(purpose: str, *shape: int) -> Floats:
    """With whatever the last call for that purpose left in it.

    The last axis is rounded up to whole cache lines, so that no two threads write to one.
    """
    shape = (*shape[:-1], ceil_div(shape[-1], LINE) * LINE)
    size, memory = math.prod(shape), getattr(_kept, purpose, None)
    if memory is None or len(memory) < size:
        memory = aligned_zeros(size)
        if size <= _MOST_KEPT:
            setattr(_kept, purpose, memory)
    return memory[:size].reshape(shape)


def empty_lists(n_owners: int, n_lists: int, n_values: int) -> Lists:
    """With room for that many lists and values, for each thread or task."""
    places, values = scratch("places", n_owners, n_values + GROUP), scratch("values", n_owners, n_values + GROUP)
    return Lists(places.view(np.int32), values, scratch("bounds", n_owners, n_lists + 1).view(np.int32))
