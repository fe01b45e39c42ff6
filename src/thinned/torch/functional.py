"""Dropout as a function: the rules for its settings, and the choice between our kernel and PyTorch's."""

from collections.abc import Sequence
from numbers import Real
from typing import Literal

import torch
from torch import Tensor

from thinned.kernels.masks import drop_threshold, noise_gain
from thinned.torch.keyed import PLAIN_TYPES, is_readable, keyed_dropout

Scaling = Literal["inverted", "classic"]
NoiseKind = Literal["bernoulli", "gaussian"]
Axes = int | Sequence[int]


def dropout(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    scaling: Scaling = "inverted",
    noise: NoiseKind = "bernoulli",
    shared_axes: Axes = (),
) -> Tensor:
    """Drop each element of `x` with probability `p`; a replacement for `torch.nn.functional.dropout`.

    Parameters
    ----------
    x : Tensor of any shape
        Floating-point input, on any device.
    p : float, default=0.5
        The probability of dropping an element, from 0 to 1.
    training : bool, default=True
        If False, nothing is dropped.
    inplace : bool, default=False
        Whether to write the result into `x`.
    scaling : {"inverted", "classic"}, default="inverted"
        "inverted" multiplies the survivors by 1 / (1 - p) in training. "classic" multiplies everything by 1 - p
        outside training.
    noise : {"bernoulli", "gaussian"}, default="bernoulli"
        "bernoulli" drops elements. "gaussian" multiplies them by draws from N(1, p / (1 - p)).
    shared_axes : int or sequence of int, default=()
        The axes along which one mask is repeated, such as time.

    Returns
    -------
    Tensor
        Of the shape and dtype of `x`.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import dropout
    >>> dropout(torch.ones(1000), p=0.75).unique()
    tensor([0., 4.])
    """
    check_settings(p, scaling, noise)
    axes = () if shared_axes == () else resolve_axes("shared_axes", shared_axes, x.ndim)
    if not training or p == 0:
        if scaling == "inverted" or p == 0:
            return x
        return x.mul_(1 - p) if inplace else x * (1 - p)
    gaussian = noise == "gaussian"
    gain = 0.0  # what multiplies the survivors, of which there are none at a rate of 1
    if p < 1:
        gain = 1.0 if scaling == "classic" else noise_gain(p, gaussian)
    if is_readable(x):
        out = keyed_dropout(x, axes, drop_threshold(p), gain, gaussian)
    elif not axes and not gaussian and scaling == "inverted" and _suits_native_dropout(x):
        return torch.nn.functional.dropout(x, p, True, inplace)
    elif not x.is_floating_point():
        raise TypeError(f"x must be a floating-point tensor, got dtype {x.dtype}")
    elif x.dtype == torch.float16 and is_readable(widened := x.float()):
        out = keyed_dropout(widened, axes, drop_threshold(p), gain, gaussian).half()
    else:
        out = _thin_with_torch(x, axes, p, gain, gaussian)
    return x.copy_(out) if inplace else out


def check_settings(p: float, scaling: str = "inverted", noise: str = "bernoulli") -> None:
    if not (isinstance(p, (float, Real)) and 0 <= p <= 1):  # float first: testing for Real is slow
        raise ValueError(f"p must be a probability from 0 to 1, got {p!r}")
    if scaling not in ("inverted", "classic"):
        raise ValueError(f"scaling must be 'inverted' or 'classic', got {scaling!r}")
    if noise not in ("bernoulli", "gaussian"):
        raise ValueError(f"noise must be 'bernoulli' or 'gaussian', got {noise!r}")
    if noise == "gaussian" and p == 1:
        raise ValueError(f"p must be below 1 for Gaussian noise, whose variance is p / (1 - p); got {p!r}")
    if noise == "gaussian" and scaling == "classic":
        raise ValueError("scaling must be 'inverted' for Gaussian noise, whose mean is already 1; got 'classic'")


def resolve_axes(argument: str, axes: Axes, ndim: int) -> tuple[int, ...]:
    """`axes`, counted from the front."""
    listed = axes if isinstance(axes, Sequence) else (axes,)
    if not all(isinstance(axis, int) and -ndim <= axis < ndim for axis in listed):
        raise ValueError(f"{argument} must be from {-ndim} to {ndim - 1} for {ndim}-D input, got {axes!r}")
    return tuple(axis % ndim for axis in listed)


def _suits_native_dropout(x: Tensor) -> bool:
    """Accelerators have a fused kernel for it, and tensor subclasses and exporters know it by name."""
    return type(x) not in PLAIN_TYPES or not x.is_cpu or x.is_nested or x.is_complex()


def _thin_with_torch(x: Tensor, shared_axes: tuple[int, ...], p: float, gain: float, gaussian: bool) -> Tensor:
    """The same noise from ordinary operations, which every device, compiler and transform understands."""
    shape = [1 if axis in shared_axes else size for axis, size in enumerate(x.shape)]
    # Noise is drawn in float32: bfloat16 has too few values below 1 to give the rate that was asked for.
    if gaussian:
        return (x * (1 + gain * torch.randn(shape, dtype=torch.float32, device=x.device))).to(x.dtype)
    return torch.where(torch.rand(shape, dtype=torch.float32, device=x.device) >= p, x * gain, 0)
