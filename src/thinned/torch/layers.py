"""Dropout as modules."""

from collections.abc import Sequence
from typing import TypeVar

from torch import Tensor, nn

from thinned.torch.functional import NoiseKind, Scaling, check_settings, dropout, resolve_axes

AnyModule = TypeVar("AnyModule", bound=nn.Module)


class Dropout(nn.Dropout):
    """A replacement for `nn.Dropout` that is faster on the CPU, and saves no mask there.

    Parameters
    ----------
    p : the probability of dropping an element.
    inplace : write the result into the input.
    scaling : "inverted" multiplies the survivors by 1 / (1 - p) in training; "classic" multiplies
        everything by 1 - p in evaluation.
    shared_axes : axes along which one mask is repeated: 1 for the time axis of (batch, time, features).
    """

    # Defaults live on the class, where the layers that `accelerate` converts find them too.
    noise: NoiseKind = "bernoulli"
    scaling: Scaling = "inverted"
    shared_axes: int | Sequence[int] = ()

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        *,
        scaling: Scaling = "inverted",
        shared_axes: int | Sequence[int] = (),
    ) -> None:
        check_settings(p, scaling, self.noise)
        super().__init__(float(p), inplace)
        self.scaling, self.shared_axes = scaling, shared_axes

    def forward(self, input: Tensor) -> Tensor:
        axes = self._shared_axes_of(input)
        return dropout(
            input, self.p, self.training, self.inplace, scaling=self.scaling, noise=self.noise, shared_axes=axes
        )

    def _shared_axes_of(self, input: Tensor) -> int | Sequence[int]:
        return self.shared_axes

    def extra_repr(self) -> str:
        changed = [name for name in ("scaling", "shared_axes") if getattr(self, name) != getattr(Dropout, name)]
        return ", ".join([super().extra_repr(), *(f"{name}={getattr(self, name)!r}" for name in changed)])


class GaussianDropout(Dropout):
    """Multiplies by N(1, p / (1 - p)) in training: the mean and variance of `Dropout(p)`, with no zeros."""

    noise = "gaussian"


class ChannelDropout(Dropout):
    """Drops whole channels, independently for each example, from input of any number of axes.

    Parameters
    ----------
    channel_axis : where the channels are: 1 for (batch, channels, ...), -1 for (batch, ..., channels).
    batch_axis : where the examples are, or None for a single example.
    """

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        *,
        scaling: Scaling = "inverted",
        channel_axis: int = 1,
        batch_axis: int | None = 0,
    ) -> None:
        super().__init__(p, inplace, scaling=scaling)
        self.channel_axis, self.batch_axis = channel_axis, batch_axis

    def _shared_axes_of(self, input: Tensor) -> tuple[int, ...]:
        channel = resolve_axes("channel_axis", self.channel_axis, input.ndim)
        batch = () if self.batch_axis is None else resolve_axes("batch_axis", self.batch_axis, input.ndim)
        if channel == batch:
            raise ValueError(
                f"channel_axis={self.channel_axis} and batch_axis={self.batch_axis} are the same axis of "
                f"{input.ndim}-D input; they must differ, or batch_axis must be None"
            )
        return tuple(axis for axis in range(input.ndim) if axis not in channel + batch)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, channel_axis={self.channel_axis}, batch_axis={self.batch_axis}"


def accelerate(module: AnyModule) -> AnyModule:
    """Turn every `nn.Dropout` in `module` into a `Dropout`, in place, and return `module`.

    Each layer stays the same object, with its rate, mode and hooks. Subclasses are left as they are.
    """
    for layer in module.modules():
        if type(layer) is nn.Dropout:
            layer.__class__ = Dropout
    return module
