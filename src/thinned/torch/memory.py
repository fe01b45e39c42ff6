"""Tensors as the kernels see them: which ones they can read, and in what layout."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.autograd import forward_ad

from thinned.torch.buffers import empty_strided
from thinned.torch.kernels.openmp import thread_count
from thinned.torch.kernels.units import transpose_each
from thinned.torch.keyed import is_readable

_TYPE_CODES = {torch.float32: "<f4", torch.bfloat16: "<u2", torch.uint8: "|u1"}


def suits_kernels(*tensors: Tensor | None) -> bool:
    """Whether all are plain float32 or bfloat16 on the CPU, and only backward derivatives may be wanted."""
    for x in tensors:
        if x is not None and not (is_readable(x) and x.dtype != torch.float64 and x.numel()):
            return False
    return forward_ad._current_level < 0


def as_array(x: Tensor) -> np.ndarray:
    """A view. Unlike `Tensor.numpy`, it takes bfloat16, and leaves the tensor free to be resized."""
    interface: dict[str, Any] = {"data": (x.data_ptr(), False), "shape": x.shape, "typestr": _TYPE_CODES[x.dtype]}
    if not x.is_contiguous():
        interface["strides"] = tuple(stride * x.itemsize for stride in x.stride())
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=x))


def as_pixels(images: Tensor) -> np.ndarray:
    """Channels-last images as a view of shape (images, height, width, channels)."""
    return as_array(images).transpose(0, 2, 3, 1)


def is_channels_last(x: Tensor) -> bool:
    return x.is_contiguous(memory_format=torch.channels_last)


def looks_channels_last(x: Tensor) -> bool:
    """As PyTorch judges it when it chooses a layout. With one channel or one pixel, both layouts fit."""
    return x.ndim == 4 and suggest_memory_format(x) == torch.channels_last


def empty_contiguous(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    strides = [1] * len(shape)
    for axis in reversed(range(1, len(shape))):
        strides[axis - 1] = strides[axis] * shape[axis]
    return empty_strided(shape, strides, dtype)


def empty_channels_last(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    _, channels, height, width = shape
    return empty_strided(shape, (height * width * channels, 1, width * channels, channels), dtype)


def laid_out(images: Tensor, layout: torch.memory_format) -> Tensor:
    """`Tensor.contiguous`, several times as fast between the two usual layouts. Autograd does not see it."""
    if images.is_contiguous(memory_format=layout) or not (images.is_contiguous() or is_channels_last(images)):
        return images.contiguous(memory_format=layout)
    channels_last = layout == torch.channels_last
    out = (empty_channels_last if channels_last else empty_contiguous)(images.shape, images.dtype)
    first, last = (images, out) if channels_last else (out, images)
    planes, pixels = (
        as_array(first).reshape(*first.shape[:2], -1),
        as_pixels(last).reshape(len(last), -1, last.shape[1]),
    )
    transpose_each(thread_count(), *((planes, pixels) if channels_last else (pixels, planes)))
    return out


def product_type(x: Tensor, weight: Tensor, bias: Tensor | None) -> torch.dtype | None:
    """In which PyTorch would compute a layer. None if the kernels cannot take it, or PyTorch would refuse it."""
    if not suits_kernels(x, weight, bias):
        return None
    if torch.is_autocast_enabled("cpu"):
        return torch.bfloat16 if torch.get_autocast_dtype("cpu") == torch.bfloat16 else None
    return x.dtype if x.dtype == weight.dtype and (bias is None or bias.dtype == x.dtype) else None


def as_bias(bias: Tensor | None, size: int) -> np.ndarray:
    return np.zeros(size, np.float32) if bias is None else as_array(bias.float().contiguous())


def is_plain_backward(*tensors: Tensor) -> bool:
    """Whether a backward pass may use the kernels: nothing will differentiate, batch or trace it."""
    return not torch.is_grad_enabled() and suits_kernels(*tensors)
