"""Dropout as modules."""

from torch import Tensor, nn

from thinned.torch.functional import Axes, NoiseKind, Scaling, check_settings, dropout, resolve_axes


class Dropout(nn.Dropout):
    """A replacement for `torch.nn.Dropout` that is faster on the CPU, and saves no mask there.

    Parameters
    ----------
    p : float, default=0.5
        The probability of dropping an element, from 0 to 1.
    inplace : bool, default=False
        Whether to write the result into the input.
    scaling : {"inverted", "classic"}, default="inverted"
        "inverted" multiplies the survivors by 1 / (1 - p) in training. "classic" multiplies everything by 1 - p
        in evaluation.
    shared_axes : int or sequence of int, default=()
        The axes along which one mask is repeated: 1 for the time axis of (batch, time, features).

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import Dropout
    >>> layer = Dropout(0.5)
    >>> layer(torch.ones(1000)).unique()
    tensor([0., 2.])
    >>> layer.eval()(torch.ones(3))
    tensor([1., 1., 1.])
    """

    # Defaults live on the class, where the layers that `accelerate` converts find them too.
    noise: NoiseKind = "bernoulli"
    scaling: Scaling = "inverted"
    shared_axes: Axes = ()

    def __init__(
        self, p: float = 0.5, inplace: bool = False, *, scaling: Scaling = "inverted", shared_axes: Axes = ()
    ) -> None:
        check_settings(p, scaling, self.noise)
        super().__init__(float(p), inplace)
        self.scaling, self.shared_axes = scaling, shared_axes

    def forward(self, input: Tensor) -> Tensor:
        axes = self._shared_axes_of(input)
        return dropout(
            input, self.p, self.training, self.inplace, scaling=self.scaling, noise=self.noise, shared_axes=axes
        )

    def _shared_axes_of(self, input: Tensor) -> Axes:
        return self.shared_axes

    def extra_repr(self) -> str:
        changed = [name for name in ("scaling", "shared_axes") if getattr(self, name) != getattr(Dropout, name)]
        return ", ".join([super().extra_repr(), *(f"{name}={getattr(self, name)!r}" for name in changed)])


class GaussianDropout(Dropout):
    """Multiplies by N(1, p / (1 - p)) in training: the mean and variance of `Dropout(p)`, with no zeros.

    Parameters
    ----------
    p : float, default=0.5
        The rate of the dropout whose variance is matched, from 0 to below 1.
    inplace : bool, default=False
        Whether to write the result into the input.
    scaling : {"inverted"}, default="inverted"
        The noise has a mean of 1, so "classic" is an error.
    shared_axes : int or sequence of int, default=()
        The axes along which one draw of the noise is repeated.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import GaussianDropout
    >>> noisy = GaussianDropout(0.2)(torch.ones(100_000))
    >>> print(f"mean {noisy.mean():.1f}, standard deviation {noisy.std():.1f}")
    mean 1.0, standard deviation 0.5
    """

    noise = "gaussian"


class ChannelDropout(Dropout):
    """Drops whole channels, independently for each example, from input of any number of axes.

    Parameters
    ----------
    p : float, default=0.5
        The probability of dropping a channel, from 0 to 1.
    inplace : bool, default=False
        Whether to write the result into the input.
    scaling : {"inverted", "classic"}, default="inverted"
        As for `Dropout`.
    channel_axis : int, default=1
        Where the channels are: 1 for (batch, channels, ...), -1 for (batch, ..., channels).
    batch_axis : int or None, default=0
        Where the examples are, or None for a single example.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import ChannelDropout
    >>> images = ChannelDropout(0.5)(torch.ones(8, 16, 5, 5))
    >>> images.sum(dim=(2, 3)).unique()  # a channel's 25 pixels are all dropped, or all doubled
    tensor([ 0., 50.])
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
