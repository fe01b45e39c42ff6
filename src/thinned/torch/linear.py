"""A linear layer whose three products each skip zeros where that pays."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinned.torch.costs import cost_to_beat, density, is_large, skipping_cost
from thinned.torch.kernels.product import Matrix, most_tasks, multiply
from thinned.torch.memory import as_array, as_bias, empty_contiguous, is_plain_backward, product_type

_COPYING = 10  # rows of a product that cost as much as copying its right factor
_TRANSPOSING = 15  # terms that cost as much as transposing the result


class Linear(nn.Linear):
    """A replacement for `torch.nn.Linear` that skips the zeros of its input and its gradient, in training on the CPU.

    Parameters
    ----------
    in_features : int
        Size of each input.
    out_features : int
        Size of each output.
    bias : bool, default=True
        Whether to learn a bias.
    device : torch.device, default=None
        Of the parameters.
    dtype : torch.dtype, default=None
        Of the parameters.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import Linear
    >>> Linear(300, 200)(torch.randn(8, 300).relu()).shape
    torch.Size([8, 200])
    """

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        dtype = product_type(input, weight, bias) if self.training else None
        fits = dtype and weight.ndim == 2 and input.shape[-1:] == weight.shape[1:] and weight.is_contiguous()
        if not (fits and (bias is None or bias.shape == weight.shape[:1]) and is_large(input.numel() * len(weight))):
            return F.linear(input, weight, bias)
        return _Linear.apply(input.to(dtype).contiguous(), weight, bias)


def _cost(share: float, n_rows: int, n_terms: int, n_columns: int) -> float:
    return skipping_cost(share, n_rows, n_terms, n_columns, _COPYING, most_tasks(n_rows, n_terms, n_columns))


def _matrix(x: Tensor) -> Matrix:
    return Matrix(as_array(x).reshape(-1, x.shape[-1]))


class _Linear(torch.autograd.Function):
    """x is contiguous, and has the type of the result."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        (n_outputs, n_inputs), ctx.density = weight.shape, density(x)
        if _cost(ctx.density, x.numel() // n_inputs, n_inputs, n_outputs) >= cost_to_beat(x.dtype):
            cast = weight.to(x.dtype)
            ctx.save_for_backward(x, weight, cast)
            return F.linear(x, cast, bias).detach()  # a view could not be changed in place
        ctx.save_for_backward(x, weight, weight)
        out = empty_contiguous((*x.shape[:-1], n_outputs), x.dtype)
        multiply(_matrix(x), _matrix(weight).T, as_bias(bias, n_outputs), _matrix(out), ctx.density)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, cast = ctx.saved_tensors
        deltas, wants = gradient.reshape(-1, len(weight)), ctx.needs_input_grad
        if is_plain_backward(deltas, x, weight) and x.is_contiguous():
            deltas = deltas.contiguous()
            share = density(deltas)
            of_x = _input_gradient(deltas, share, cast, x) if wants[0] else None
            of_weight = _weight_gradient(deltas, share, x, ctx.density, weight) if wants[1] else None
        else:
            of_x = gradient @ weight.to(x.dtype) if wants[0] else None
            of_weight = deltas.T @ x.reshape(len(deltas), -1) if wants[1] else None
        return of_x, of_weight, deltas.sum(0) if wants[2] else None


def _input_gradient(deltas: Tensor, share: float, weight: Tensor, x: Tensor) -> Tensor:
    n_outputs, n_inputs = weight.shape
    if _cost(share, len(deltas), n_outputs, n_inputs) >= cost_to_beat(x.dtype):
        return (deltas @ weight.to(x.dtype)).view(x.shape)
    out = empty_contiguous(x.shape, x.dtype)
    multiply(_matrix(deltas), _matrix(weight.contiguous()), as_bias(None, n_inputs), _matrix(out), share)
    return out


def _weight_gradient(deltas: Tensor, share: float, x: Tensor, x_share: float, weight: Tensor) -> Tensor:
    """deltasᵀ x, by the zeros of whichever factor saves more."""
    (n_outputs, n_inputs), n_rows = weight.shape, len(deltas)
    by_deltas = _cost(share, n_outputs, n_rows, n_inputs)
    by_inputs = _cost(x_share, n_inputs, n_rows, n_outputs) + _TRANSPOSING / n_rows
    if min(by_deltas, by_inputs) >= cost_to_beat(x.dtype):
        return deltas.T @ x.view(n_rows, n_inputs)
    out = empty_contiguous(weight.shape, weight.dtype)
    if by_deltas <= by_inputs:
        multiply(_matrix(deltas).T, _matrix(x), as_bias(None, n_inputs), _matrix(out), share)
    else:
        multiply(_matrix(x).T, _matrix(deltas), as_bias(None, n_outputs), _matrix(out).T, x_share)
    return out
