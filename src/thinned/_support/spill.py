"""Large arrays in temporary files, which the system pages in and out as it needs their memory.

The files have no names, so they go with their arrays, or with the process however it ends.
"""

import math
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

_BYTES_IN_MEMORY = 2**27  # of the first arrays, so that modest data never touches the disk
_SMALLEST_FILE = 2**18


@dataclass
class _Allowance:
    left: int


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def spilling(condition: bool = True) -> Iterator[None]:
    """Within the block, if the condition holds, the functions below may use the disk."""
    token = _allowance.set(_allowance.get() or (_Allowance(_BYTES_IN_MEMORY) if condition else None))
    try:
        yield
    finally:
        _allowance.reset(token)


def is_spilling() -> bool:
    return _allowance.get() is not None


def file_for(n_bytes: int) -> mmap.mmap | None:
    """That many zeros on disk, or None if they should be in memory."""
    if (allowance := _allowance.get()) is None or n_bytes < _SMALLEST_FILE:
        return None
    allowance.left -= n_bytes
    if allowance.left >= 0:
        return None
    try:
        with tempfile.TemporaryFile() as file:
            _reserve(file.fileno(), n_bytes)
            return mmap.mmap(file.fileno(), n_bytes, **({} if os.name == "nt" else {"trackfd": False}))
    except OSError as error:
        raise OSError(
            f"data of this size is kept in temporary files, and {tempfile.gettempdir()} cannot take another "
            f"{n_bytes / 1e6:,.0f} MB ({error.strerror}). Free some space, or set TMPDIR to a folder that has it"
        ) from None


def _reserve(descriptor: int, n_bytes: int) -> None:
    """A full disk must show now. A write through the mapping could only kill the process."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, n_bytes)
        return
    while n_bytes:
        n_bytes -= os.write(descriptor, bytes(min(n_bytes, 2**24)))


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    file = file_for(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.zeros(shape, dtype) if file is None else np.frombuffer(file, dtype).reshape(shape)


def as_array(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """In C order and of that type; a copy only if they are not."""
    if values.dtype == dtype and values.flags.c_contiguous:
        return values
    converted = zeros(values.shape, dtype)
    converted[...] = values
    return converted


def put_away(values: np.ndarray) -> np.ndarray:
    """The same values, perhaps on disk. A view is left as it is, since its base would stay in memory anyway."""
    if not values.flags.owndata or values.dtype.hasobject or (file := file_for(values.nbytes)) is None:
        return values
    moved = np.frombuffer(file, values.dtype).reshape(values.shape)
    moved[...] = values
    return moved
