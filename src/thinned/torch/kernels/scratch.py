"""Working memory for the kernels, which cannot allocate."""

import math

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.tiles import ceil_div
from thinned.kernels.vector import LINE
from thinned.torch.buffers import borrowed_bytes
from thinned.torch.kernels.lists import GROUP, Lists


def scratch(*shape: int) -> Floats:
    """Uninitialised. The last axis is rounded up to whole cache lines, so that no two threads write to one."""
    shape = (*shape[:-1], ceil_div(shape[-1], LINE) * LINE)
    return borrowed_bytes(4 * math.prod(shape)).view(np.float32).reshape(shape)


def empty_lists(n_owners: int, n_lists: int, n_values: int) -> Lists:
    """With room for that many lists and values, for each thread or task."""
    places, values = scratch(2, n_owners, n_values + GROUP)
    return Lists(places.view(np.int32), values, scratch(n_owners, n_lists + 1).view(np.int32))
