"""ReLU with dropout, max-pooling and changes of layout, each as one pass that autograd knows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from thinned.kernels.vector import REGISTER
from thinned.torch.buffers import empty_like
from thinned.torch.kernels import units as compiled
from thinned.torch.kernels.openmp import thread_count
from thinned.torch.kernels.units import Mask, Window
from thinned.torch.memory import (
    as_array,
    as_pixels,
    empty_channels_last,
    is_channels_last,
    is_plain_backward,
    laid_out,
    suits_kernels,
)

NO_DROPOUT = Mask(np.uint64(0), step=0, layer=0, first=0, threshold=0, gain=1.0)
_FEWEST_VALUES = 2**14  # below which PyTorch's separate passes are as quick
_MOST_TAPS = 256  # of a window, whose winner is kept in a byte


def can_rectify(x: Tensor) -> bool:
    is_dense = suits_kernels(x) and x.ndim > 1 and (x.is_contiguous() or is_channels_last(x))
    return is_dense and x.numel() >= _FEWEST_VALUES


def rectify(x: Tensor, mask: Mask = NO_DROPOUT) -> Tensor:
    """ReLU, then dropout. The mask numbers an example's units in their order in memory."""
    return _Rectify.apply(x, mask)


def can_pool(x: Tensor, windows: Sequence[Window]) -> bool:
    if not (can_rectify(x) and is_channels_last(x) and x.shape[1] >= REGISTER):
        return False
    fits = (0 <= 2 * w.padding <= w.size <= side + 2 * w.padding for w, side in zip(windows, x.shape[2:], strict=True))
    return (
        all(fits)
        and min(min(w.size, w.stride) for w in windows) > 0
        and windows[0].size * windows[1].size <= _MOST_TAPS
    )


def max_pool(x: Tensor, windows: Sequence[Window], ceil_mode: bool) -> Tensor:
    """`F.max_pool2d` on channels-last images, with a window for their height and one for their width."""
    return _MaxPool.apply(x, *windows, ceil_mode)


def change_layout(images: Tensor, layout: torch.memory_format) -> Tensor:
    if images.is_contiguous(memory_format=layout) or not suits_kernels(images):
        return images.contiguous(memory_format=layout)
    return _ChangeLayout.apply(images, layout)


def _by_example(x: Tensor) -> np.ndarray:
    return as_array(x).ravel("K").reshape(len(x), -1)


class _Rectify(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Mask) -> Tensor:
        out, is_kept = empty_like(x), empty_like(x, torch.uint8)
        compiled.rectify(thread_count(), _by_example(x), mask, _by_example(out), _by_example(is_kept))
        ctx.save_for_backward(is_kept)
        ctx.gain = mask.gain
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (is_kept,) = ctx.saved_tensors
        if not is_plain_backward(gradient):
            return torch.where(is_kept != 0, gradient * ctx.gain, 0), None
        gradient = gradient.contiguous() if is_kept.is_contiguous() else laid_out(gradient, torch.channels_last)
        out = empty_like(is_kept, gradient.dtype)
        compiled.unrectify(thread_count(), _by_example(gradient), _by_example(is_kept), ctx.gain, _by_example(out))
        return out, None


def _pooled_size(size: int, window: Window, ceil_mode: bool) -> int:
    count = (size + 2 * window.padding - window.size + (window.stride - 1 if ceil_mode else 0)) // window.stride + 1
    return count - 1 if (count - 1) * window.stride >= size + window.padding else count  # none starts in the padding


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, down: Window, across: Window, ceil_mode: bool) -> Tensor:
        shape = (*x.shape[:2], _pooled_size(x.shape[2], down, ceil_mode), _pooled_size(x.shape[3], across, ceil_mode))
        out, winners = empty_channels_last(shape, x.dtype), empty_channels_last(shape, torch.uint8)
        compiled.pool(thread_count(), as_pixels(x), down, across, as_pixels(out), as_pixels(winners))
        ctx.save_for_backward(winners)
        ctx.windows, ctx.shape = (down, across), x.shape
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (winners,) = ctx.saved_tensors
        if not is_plain_backward(gradient):
            return _scattered(gradient, winners, ctx.shape, *ctx.windows), None, None, None
        above, out = laid_out(gradient, torch.channels_last), empty_channels_last(ctx.shape, gradient.dtype)
        taps = as_pixels(laid_out(winners, torch.channels_last))
        compiled.unpool(thread_count(), as_pixels(above), taps, *ctx.windows, as_pixels(out))
        return out, None, None, None


def _scattered(gradient: Tensor, winners: Tensor, shape: torch.Size, down: Window, across: Window) -> Tensor:
    """Pooling's backward pass in ordinary operations, for a gradient that is itself differentiated or batched."""
    taps = winners.long()
    rows = taps // across.size + torch.arange(taps.shape[2])[:, None] * down.stride - down.padding
    columns = taps % across.size + torch.arange(taps.shape[3]) * across.stride - across.padding
    planes = gradient.new_zeros(*shape[:2], shape[2] * shape[3])
    return planes.scatter_add(2, (rows * shape[3] + columns).flatten(2), gradient.reshape(*shape[:2], -1)).view(shape)


class _ChangeLayout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layout: torch.memory_format) -> Tensor:
        ctx.layout = torch.channels_last if is_channels_last(images) else torch.contiguous_format
        return laid_out(images, layout)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return laid_out(gradient, ctx.layout) if is_plain_backward(gradient) else gradient, None
