"""Whether skipping zeros pays. The answer follows from shapes, densities and the processor, never from timing.

A cost is a share of the time that PyTorch takes to multiply the same product out in float32.
"""

import math
from functools import cache

import torch
from torch import Tensor

from thinned.kernels.tiles import ceil_div
from thinned.kernels.vector import REGISTER
from thinned.torch.kernels.lists import TILE, sampled_density
from thinned.torch.kernels.openmp import thread_count
from thinned.torch.memory import as_array

_LISTED_TERM = 1.6 if REGISTER == 16 else 1.25  # it needs a load for each multiply-add
_LISTING = 0.06
_CALL = 2**20  # multiply-adds that a thread would do in the time that Python takes to start a kernel
_SMALLEST_LAYER = 4 * _CALL
_MARGIN = 0.9


def density(x: Tensor) -> float:
    """An estimate of the share that is not zero. The tensor must leave no gaps in memory."""
    return sampled_density(as_array(x).ravel("K"))


def is_large(n_multiply_adds: int) -> bool:
    """Whether a layer's product can repay a backward pass in Python."""
    return n_multiply_adds >= _SMALLEST_LAYER * torch.get_num_threads()


def skipping_cost(density: float, n_rows: int, n_terms: int, n_lanes: int, copying: float, n_tasks: int) -> float:
    """Of a product of shape (rows, terms) × (terms, lanes), where copying the right factor costs that many rows."""
    spare_lanes = ceil_div(n_lanes, TILE) * TILE / n_lanes
    work = spare_lanes * (_LISTED_TERM * density + _LISTING + copying / n_rows) / min(thread_count(), n_tasks)
    return (work + _CALL / math.prod((n_rows, n_terms, n_lanes))) * torch.get_num_threads()


@cache
def cost_to_beat(dtype: torch.dtype) -> float:
    """PyTorch's, less a margin. Its bfloat16 is faster only with instructions for it."""
    features = torch.cpu.get_capabilities()
    if dtype == torch.bfloat16 and features.get("amx_bf16"):
        return _MARGIN / 8
    if dtype == torch.bfloat16 and (features.get("avx512_bf16") or features.get("bf16")):
        return _MARGIN / 2
    return _MARGIN
