"""Memory for large outputs, recycled.

The C allocator hands large blocks back to the system, and the page faults on a fresh one can cost ten
times as much as the dropout that fills it. So the last few blocks that PyTorch has let go of are kept.
"""

import contextlib
import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_SMALLEST, _LARGEST = 2**18, 2**24  # bytes; larger blocks are not kept, but NumPy asks for huge pages for them
_ALIGNMENT = 64  # what PyTorch's own allocator gives
_spares: deque[NDArray[np.uint8]] = deque(maxlen=4)  # its operations are atomic, so threads need no lock


def empty_like(x: Tensor) -> Tensor:
    """An uninitialised tensor with the shape and strides of `x`, which must be dense."""
    size = x.nbytes
    if size < _SMALLEST:
        return torch.empty_like(x)
    block = _take(size)
    loan = block[:]  # lives exactly as long as the storage that is made from it
    if size <= _LARGEST:
        weakref.finalize(loan, _spares.append, block)
    return x.new_empty(0).set_(torch.from_numpy(loan).untyped_storage(), 0, x.shape, x.stride())


def _take(size: int) -> NDArray[np.uint8]:
    with contextlib.suppress(IndexError):  # another thread took the last one
        for _ in range(len(_spares)):
            block = _spares.pop()
            if block.size == size:
                return block
            _spares.appendleft(block)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size]
