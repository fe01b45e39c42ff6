"""Dropout on the CPU that keeps a key for the backward pass, in place of a mask."""

import math
import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from thinned._support import distributed
from thinned.torch.buffers import empty_like
from thinned.torch.kernels.noise import NoiseArguments, is_finite, multiply_by_noise

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_ELEMENTS = {torch.float32: np.float32(0), torch.float64: np.float64(0), torch.bfloat16: np.uint16(0)}
_MAX_POSITIONS = 2**32  # of the mask generator
_TINY = 256  # up to here, a backward pass in Python (3 µs more than one in C++) costs more than the kernel saves
_ONES = {dtype: torch.ones(_TINY, dtype=dtype, device="cpu") for dtype in _ELEMENTS}

Strides = tuple[int, ...] | None  # None: contiguous


def is_readable(x: Tensor) -> bool:
    """Whether `x` is ordinary memory, and nothing is tracing or transforming the operations on it."""
    return (
        not torch.compiler.is_compiling()
        and type(x) in PLAIN_TYPES
        and x.is_cpu
        and x.dtype in _ELEMENTS
        and not (torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack())
        and not (torch._C._is_tracing() or x.is_nested or x.is_neg())
        and torch._C._has_storage(x)
        and x.data_ptr() != 0
        and x.numel() <= _MAX_POSITIONS
    )


def keyed_dropout(x: Tensor, shared_axes: tuple[int, ...], threshold: int, gain: float, gaussian: bool) -> Tensor:
    """Multiply a readable tensor by fresh noise that is constant along `shared_axes`."""
    key, size, element = draw_key(), x.numel(), _ELEMENTS[x.dtype]
    if shared_axes or not x.is_contiguous():
        strides, outer, shared, inner = _layout(x, shared_axes)
        return _record(x, strides, (key, outer, shared, inner, threshold, gain, gaussian))
    noise = (key, 1, 1, size, threshold, gain, gaussian)
    if size > _TINY or not is_finite(x.data_ptr(), element, size):  # a mask would turn inf into NaN
        return _record(x, None, noise)
    mask = torch.empty_like(x)
    multiply_by_noise(_ONES[x.dtype].data_ptr(), mask.data_ptr(), element, noise)
    return x.mul(mask)


class _Keys(threading.local):
    """Keys come from PyTorch's generator, which is the only state that seeding and checkpointing restore."""

    def __init__(self) -> None:
        self.array = np.zeros((), np.int64)
        with torch.inference_mode(False):
            self.tensor = torch.from_numpy(self.array)

    def draw(self) -> int:
        self.tensor.random_()
        return self.array.item() ^ distributed.rank()


draw_key = _Keys().draw


def _layout(x: Tensor, shared_axes: tuple[int, ...]) -> tuple[Strides, int, int, int]:
    """Dense strides that put the shared axes side by side, and the sizes before, along and after them.

    The axes keep their order in memory where they can, so that channels-last input needs no copy.
    """
    order = sorted(range(x.ndim), key=x.stride, reverse=True)
    shared = [axis for axis in order if axis in shared_axes]
    before = order[: order.index(shared[0])] if shared else []
    after = [axis for axis in order[len(before) :] if axis not in shared]
    strides, step = [0] * x.ndim, 1
    for axis in reversed(before + shared + after):
        strides[axis], step = step, step * x.shape[axis]
    outer, along, inner = (math.prod(x.shape[axis] for axis in axes) for axes in (before, shared, after))
    return tuple(strides), outer, along, inner


def _multiply(x: Tensor, strides: Strides, noise: NoiseArguments) -> Tensor:
    # Noise belongs to places in memory, so a gradient must be laid out as the input was.
    if strides is None:
        x = x.contiguous()
    elif x.stride() != strides:
        x = x.new_empty_strided(x.shape, strides).copy_(x)
    out = empty_like(x)
    multiply_by_noise(x.data_ptr(), out.data_ptr(), _ELEMENTS[x.dtype], noise)
    return out


def _multiply_by_mask(x: Tensor, strides: Strides, noise: NoiseArguments) -> Tensor:
    """The same product for a gradient that the kernel cannot read, such as a batch of them under `vmap`."""
    ones, factors = np.ones(x.numel()), np.empty(x.numel())
    multiply_by_noise(ones.ctypes.data, factors.ctypes.data, np.float64(0), noise)
    mask = torch.from_numpy(factors)
    mask = mask.view(x.shape) if strides is None else mask.as_strided(x.shape, strides)
    return torch.where(mask != 0, x * mask, 0).to(x.dtype)


class _KeyedDropout(torch.autograd.Function):
    """Multiplying by fixed noise is linear and symmetric, so every derivative is the same operation."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, settings: tuple[Strides, NoiseArguments]) -> Tensor:
        ctx.settings = settings
        return _multiply(x, *settings)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # Compiled autograd traces this method, and must not follow it into Numba.
        multiply = _record if is_readable(gradient) else torch.compiler.disable(_multiply_by_mask)
        return multiply(gradient, *ctx.settings), None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        return _KeyedDropout.backward(ctx, tangent)[0]


# Function.apply only prepares for the torch.func transforms, which `is_readable` has ruled out.
_apply = super(torch.autograd.Function, _KeyedDropout).apply


def _record(x: Tensor, strides: Strides, noise: NoiseArguments) -> Tensor:
    """`_multiply`, made known to autograd if a derivative may be wanted."""
    if (x.requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        return _apply(x, (strides, noise))
    return _multiply(x, strides, noise)
