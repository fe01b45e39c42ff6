"""A convolution whose three products each skip zeros where that pays."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinned.torch.buffers import empty_like
from thinned.torch.costs import cost_to_beat, density, is_large, skipping_cost
from thinned.torch.kernels.convolution import FEWEST_ROWS, convolve
from thinned.torch.kernels.correlation import correlate
from thinned.torch.memory import (
    as_array,
    as_bias,
    as_pixels,
    empty_channels_last,
    is_channels_last,
    is_plain_backward,
    laid_out,
    looks_channels_last,
    product_type,
)

Padding = tuple[int, int]

_PACKING = 80  # pixels of a convolution that cost as much as rearranging its weights
_COPYING_LINES = 2  # channels of a correlation that cost as much as copying the other factor
_CHANGING_LAYOUT = 25  # terms that cost as much as moving the channels of one value
_PAGE_FAULT, _ALWAYS_FRESH = 60, 2**25  # the same for a value on a fresh page, where blocks of so many bytes go


class Conv2d(nn.Conv2d):
    """A replacement for `torch.nn.Conv2d` that skips the zeros of its input and its gradient, in training on the CPU.

    With a stride, dilation, groups, or padding that is uneven or not of zeros, it is PyTorch's own.

    Parameters
    ----------
    in_channels, out_channels : int
        Of the input and of the output.
    kernel_size, stride, padding, dilation : int or pair of int
        As in `torch.nn.Conv2d`, with the same defaults. The padding may also be "same" or "valid".
    groups : int, default=1
        Of channels that are connected only among themselves.
    bias : bool, default=True
        Whether to learn a bias.
    padding_mode : str, default="zeros"
        What the padding holds.
    device : torch.device, default=None
        Of the parameters.
    dtype : torch.dtype, default=None
        Of the parameters.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import Conv2d
    >>> Conv2d(32, 64, 3, padding=1)(torch.randn(8, 32, 16, 16).relu()).shape
    torch.Size([8, 64, 16, 16])
    """

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        dtype = product_type(input, weight, bias) if self.training and is_covered(self) else None
        if not (dtype and input.ndim == weight.ndim == 4 and (bias is None or bias.shape == weight.shape[:1])):
            return super().forward(input)
        left, _, top, _ = self._reversed_padding_repeated_twice
        n_images, _, height, width = _output_shape(input, weight, (top, left))
        fits = input.shape[1] == weight.shape[1] and min(height, width) > 0
        if not (fits and is_large(n_images * height * width * weight.numel())):
            return super().forward(input)
        channels_last = looks_channels_last(input) or looks_channels_last(weight)
        layout = torch.channels_last if channels_last else torch.contiguous_format
        weight, padding = _without_idle_taps(weight, (top, left), (height, width))
        return _Convolution.apply(input.to(dtype).contiguous(memory_format=layout), weight, bias, padding, layout)


def is_covered(layer: nn.Conv2d) -> bool:
    """Whether the kernels can do this layer's kind of convolution."""
    left, right, top, bottom = layer._reversed_padding_repeated_twice
    is_plain = layer.stride == layer.dilation == (1, 1) and layer.groups == 1 and layer.padding_mode == "zeros"
    is_current = isinstance(layer.padding, str) or layer.padding == (top, left)  # a user may have assigned another
    return is_plain and is_current and left == right >= 0 and top == bottom >= 0


def _output_shape(x: Tensor, weight: Tensor, padding: Padding) -> tuple[int, ...]:
    sides = (x.shape[axis] + 2 * padding[axis - 2] - weight.shape[axis] + 1 for axis in (2, 3))
    return (len(x), len(weight), *sides)


def _without_idle_taps(weight: Tensor, padding: Padding, output_sides: tuple[int, int]) -> tuple[Tensor, Padding]:
    """On a very small image, the outer taps meet only padding. Gives the inner ones, and the padding that they need."""
    rows, columns = (max(size - side + 1, 0) for size, side in zip(padding, output_sides, strict=True))
    if rows or columns:
        weight = weight[:, :, rows : weight.shape[2] - rows, columns : weight.shape[3] - columns]
    return weight, (padding[0] - rows, padding[1] - columns)


def _opposite(padding: Padding, weight: Tensor) -> Padding:
    """The padding of the convolution that leads back from the outputs to the inputs."""
    return weight.shape[2] - 1 - padding[0], weight.shape[3] - 1 - padding[1]


def _layout_cost(x: Tensor, weight: Tensor) -> float:
    return 0 if is_channels_last(x) else _CHANGING_LAYOUT * (weight.shape[0] + weight.shape[1]) / weight.numel()


def _convolving_cost(x: Tensor, share: float, weight: Tensor) -> float:
    """`weight` is (outputs, inputs, height, width), for a convolution of x."""
    (n_outputs, n_inputs, height, width), n_pixels = weight.shape, x.numel() // x.shape[1]
    n_tasks = len(x) * max(x.shape[2] // FEWEST_ROWS, 1)
    cost = skipping_cost(share, n_pixels, n_inputs * width, n_outputs * height, _PACKING, n_tasks)
    is_fresh = n_pixels * n_outputs * x.itemsize >= _ALWAYS_FRESH  # PyTorch's output is; ours is recycled
    return cost + _layout_cost(x, weight) - (_PAGE_FAULT / (n_inputs * height * width) if is_fresh else 0)


def _correlating_cost(sparse: Tensor, share: float, weight: Tensor) -> float:
    n_listed, n_pixels = sparse.shape[1], sparse.numel() // sparse.shape[1]
    n_lines = n_pixels // sparse.shape[3]
    cost = skipping_cost(share, n_listed, n_pixels, weight.numel() // n_listed, _COPYING_LINES, n_lines)
    return cost + _PACKING * torch.get_num_threads() / n_pixels + _layout_cost(sparse, weight)


class _Convolution(torch.autograd.Function):
    """x has the type and the layout of the result."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, padding: Padding, layout: torch.memory_format
    ) -> Tensor:
        ctx.padding, ctx.layout, ctx.density = padding, layout, density(x)
        if _convolving_cost(x, ctx.density, weight) >= cost_to_beat(x.dtype):
            cast = weight.to(x.dtype)
            ctx.save_for_backward(x, weight, cast)
            return F.conv2d(x, cast, bias, padding=padding)
        ctx.save_for_backward(x, weight, weight)
        out = empty_channels_last(_output_shape(x, weight, padding), x.dtype)
        pixels = as_pixels(laid_out(x, torch.channels_last))
        convolve(pixels, as_array(weight), as_bias(bias, len(weight)), padding, as_pixels(out), ctx.density)
        return laid_out(out, layout)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, cast), wants = ctx.saved_tensors, ctx.needs_input_grad
        found: list[Tensor | None] = [None, None, None]
        if is_plain_backward(gradient, x, weight):
            gradient = laid_out(gradient, ctx.layout)
            found[:2] = _by_skipping(gradient, x, ctx.density, weight, ctx.padding, wants[:2])
            found[0] = None if found[0] is None else laid_out(found[0], ctx.layout)
            found[2] = gradient.sum((0, 2, 3)) if wants[2] and found[1] is not None else None
        missing = [is_wanted and result is None for is_wanted, result in zip(wants, found, strict=False)]
        if any(missing):
            cast = (weight if torch.is_grad_enabled() else cast).to(x.dtype)  # a second derivative needs the link
            rest = torch.ops.aten.convolution_backward(
                gradient, x, cast, [len(weight)], [1, 1], ctx.padding, [1, 1], False, [0, 0], 1, missing
            )
            found = [new if is_missing else old for is_missing, old, new in zip(missing, found, rest, strict=True)]
        return *found, None, None


def _by_skipping(
    deltas: Tensor, x: Tensor, x_share: float, weight: Tensor, padding: Padding, wants: tuple[bool, bool]
) -> tuple[Tensor | None, Tensor | None]:
    """The gradients of x and of the weights, each only if it is wanted and skipping pays."""
    share, limit = density(deltas), cost_to_beat(x.dtype)
    by_deltas, by_inputs = _correlating_cost(deltas, share, weight), _correlating_cost(x, x_share, weight)
    does_x = wants[0] and _convolving_cost(deltas, share, weight.transpose(0, 1)) < limit
    does_weight = wants[1] and min(by_deltas, by_inputs) < limit
    if not (does_x or does_weight):
        return None, None
    of_x = of_weight = None
    above, back = as_pixels(laid_out(deltas, torch.channels_last)), _opposite(padding, weight)
    if does_x:
        of_x = empty_channels_last(x.shape, x.dtype)
        convolve(above, _flipped(weight), as_bias(None, x.shape[1]), back, as_pixels(of_x), share)
    if does_weight:
        is_dense = weight.is_contiguous() or is_channels_last(weight)
        of_weight, below = empty_like(weight if is_dense else weight.contiguous()), laid_out(x, torch.channels_last)
        if by_deltas <= by_inputs:
            correlate(above, as_pixels(below), padding, as_array(of_weight), share)
        else:
            correlate(as_pixels(below), above, back, _flipped(of_weight), x_share)
    return of_x, of_weight


def _flipped(weight: Tensor) -> np.ndarray:
    """A view, as the convolution from the outputs to the inputs has them."""
    return as_array(weight).transpose(1, 0, 2, 3)[:, :, ::-1, ::-1]
