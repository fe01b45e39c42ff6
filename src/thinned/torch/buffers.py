"""Memory for large outputs, recycled.

The C allocator hands large blocks back to the system, and the page faults on a fresh one can cost ten
times as much as the pass that fills it. So the last blocks that were let go of are kept.
"""

import contextlib
import math
import weakref
from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_SMALLEST, _MOST_KEPT, _MOST_BLOCKS = 2**18, 2**28, 64  # bytes of one block, and of all
_ALIGNMENT = 64  # what PyTorch's own allocator gives
_spares: deque[NDArray[np.uint8]] = deque(maxlen=_MOST_BLOCKS)  # its operations are atomic, so threads need no lock


def empty_strided(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An uninitialised tensor on the CPU. The strides must leave no gaps."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    block = _take(size)
    loan = block[:size]  # lives exactly as long as the storage that is made from it
    weakref.finalize(loan, _give_back, block)
    storage = torch.from_numpy(loan).untyped_storage()
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def empty_like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """With the shape and strides of `x`, which must leave no gaps."""
    if x.nbytes < _SMALLEST:
        return torch.empty_like(x, dtype=dtype)
    return empty_strided(x.shape, x.stride(), dtype or x.dtype)


def _take(size: int) -> NDArray[np.uint8]:
    """The latest spare that is large enough, and at most twice that."""
    with contextlib.suppress(IndexError):  # another thread took the last one
        for n_passed in range(len(_spares)):
            block = _spares.pop()
            if size <= block.size <= 2 * size:
                _spares.rotate(-n_passed)
                return block
            _spares.appendleft(block)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size]


def _give_back(block: NDArray[np.uint8]) -> None:
    _spares.append(block)
    with contextlib.suppress(IndexError):
        while sum(spare.size for spare in _spares.copy()) > _MOST_KEPT:
            _spares.popleft()
