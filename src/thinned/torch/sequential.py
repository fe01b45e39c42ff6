"""A `Sequential` that runs the layers it knows in a quicker way, where nothing can see what lies between them."""

from collections import deque
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.utils import _pair

from thinned.kernels.masks import drop_threshold, noise_gain
from thinned.torch import units
from thinned.torch.conv import Conv2d, is_covered
from thinned.torch.kernels.units import Mask, Window
from thinned.torch.keyed import draw_key
from thinned.torch.layers import Dropout
from thinned.torch.linear import Linear
from thinned.torch.memory import looks_channels_last, suits_kernels

# These give the same values in any layout, and keep the one that they get.
_LAYOUT_BLIND = {Conv2d, nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d}
_LAYOUT_BLIND |= {nn.ReLU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Identity, Dropout, nn.Dropout2d}
_NEW_OUTPUT = {Linear, nn.Linear, Conv2d, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d, nn.MaxPool2d}


class Sequential(nn.Sequential):
    """In training on the CPU: ReLU and dropout are one pass, pooling goes first, and images keep their channels last.

    A layer with hooks or of an unknown class is called as usual, and gets the layout that PyTorch would give it.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input is not None and suits_kernels(input)):
            return super().forward(input)
        if torch.nn.modules.module._has_any_global_hook():
            return super().forward(input)
        x, waiting = input, deque(_steps(self))
        has_moved = False  # whether the channels are last only by our doing
        is_ours = False  # whether nothing else refers to x, so that a change in place need not be made
        while waiting:
            layer, kind = waiting.popleft()
            if has_moved and (kind not in _LAYOUT_BLIND or getattr(layer, "return_indices", False)):
                x, has_moved = units.change_layout(x, torch.contiguous_format), False
            if isinstance(layer, nn.Conv2d) and kind in _LAYOUT_BLIND:
                if looks_channels_last(layer.weight):
                    has_moved = False
                elif kind is Conv2d and is_covered(layer) and _has_channels_first(x):
                    x, has_moved = units.change_layout(x, torch.channels_last), True
            if kind is nn.ReLU and (is_ours or not layer.inplace) and isinstance(x, Tensor) and units.can_rectify(x):
                x = _rectified(x, waiting)
            else:
                x = _pooled(layer, x) if kind is nn.MaxPool2d else layer(x)
            is_ours = kind in _NEW_OUTPUT
        return units.change_layout(x, torch.contiguous_format) if has_moved else x


Step = tuple[Any, type | None]  # a layer, and its class unless something watches it or has replaced its `forward`


def _steps(layers: nn.Sequential) -> Iterator[Step]:
    """With those of nested sequences in their places."""
    for layer in layers:
        hooks = (layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks)
        is_watched = any(hooks) or "forward" in vars(layer) or layer._compiled_call_impl is not None
        if type(layer) in (Sequential, nn.Sequential) and not is_watched:
            yield from _steps(cast(nn.Sequential, layer))
        else:
            yield layer, None if is_watched else type(layer)


def _has_channels_first(x: object) -> bool:
    return isinstance(x, Tensor) and suits_kernels(x) and x.ndim == 4 and not looks_channels_last(x)


def _pooled(layer: nn.MaxPool2d, x: Tensor) -> Tensor:
    settings = (_pair(value) for value in (layer.kernel_size, layer.stride, layer.padding))
    windows = [Window(*map(int, along_axis)) for along_axis in zip(*settings, strict=False)]
    is_plain = len(windows) == 2 and _pair(layer.dilation) == (1, 1) and not layer.return_indices
    return units.max_pool(x, windows, layer.ceil_mode) if is_plain and units.can_pool(x, windows) else layer(x)


def _rectified(x: Tensor, waiting: deque[Step]) -> Tensor:
    """ReLU, with any pooling and dropout that are next in line. Pooling commutes with it, and leaves it less to do."""
    if waiting and waiting[0][1] is nn.MaxPool2d and not waiting[0][0].return_indices:
        x = _pooled(waiting.popleft()[0], x)
    if not units.can_rectify(x):
        return x.relu()
    if not (waiting and waiting[0][1] is Dropout and _is_plain(waiting[0][0])):
        return units.rectify(x)
    rate = waiting.popleft()[0].p
    return units.rectify(x, Mask(np.uint64(draw_key()), 0, 0, 0, drop_threshold(rate), noise_gain(rate, False)))


def _is_plain(layer: Dropout) -> bool:
    return layer.training and 0 < layer.p < 1 and layer.scaling == "inverted" and layer.shared_axes == ()
