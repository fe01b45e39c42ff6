"""The description of a convolutional net. The torch engine builds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any


@dataclass(frozen=True)
class ConvNet:
    """Convolutions, each followed by max-pooling, then dense layers. For images of shape (channels, height, width).

    Its hidden layers are the convolutions and then the dense layers, so the estimator's `dropout` takes a
    rate for each: `[0, 0, 0.5, 0.5]` drops only the inputs of the dense layers of the default net.

    Parameters
    ----------
    channels : sequence of int, default=(32, 64, 128)
        Output channels of each convolution.
    kernel : int or sequence of int, default=3
        The side of the kernels: one for all convolutions, or one for each.
    pooling : int or sequence of int, default=2
        The window of the max-pooling, whose stride is 2. A window of 1 means no pooling.
    dense : sequence of int, default=(256,)
        Units of each dense layer.
    stride : int or sequence of int, default=1
        Convolutions are padded, so that only their stride shrinks the image.
    batch_norm : bool, default=False
        Whether to normalise each convolution's channels over the batch, after its pooling.

    Examples
    --------
    The net of the dropout paper:

    >>> ConvNet(channels=(96, 128, 256), kernel=5, pooling=3, dense=(2048, 2048)).hidden_layer_sizes
    (96, 128, 256, 2048, 2048)
    """

    channels: Sequence[int] = (32, 64, 128)
    kernel: int | Sequence[int] = 3
    pooling: int | Sequence[int] = 2
    dense: Sequence[int] = (256,)
    stride: int | Sequence[int] = 1
    batch_norm: bool = False

    def __post_init__(self) -> None:
        for name in ("channels", "dense", "kernel", "pooling", "stride"):
            given, is_size = getattr(self, name), name in ("channels", "dense")
            values = tuple(given) if hasattr(given, "__len__") else (given,) * (1 if is_size else len(self.channels))
            if not all(isinstance(value, Integral) and int(value) > 0 for value in values):
                raise ValueError(f"{name}={given!r} is not allowed: use positive integers")
            if not is_size and len(values) != len(self.channels):
                raise ValueError(f"{name}={given!r} needs one number, or {len(self.channels)}: one per convolution")
            object.__setattr__(self, name, tuple(map(int, values)))
        if self.batch_norm not in (True, False):
            raise ValueError(f"batch_norm={self.batch_norm!r} is not allowed: use True or False")
        object.__setattr__(self, "batch_norm", bool(self.batch_norm))
        if not self.channels:
            raise ValueError("channels=() is not allowed: a ConvNet has at least one convolution")

    def convolutions(self) -> list[tuple[int, int, int, int]]:
        """Each one's channels, kernel, stride and pooling window."""
        columns: Any = (self.channels, self.kernel, self.stride, self.pooling)
        return list(zip(*columns, strict=True))

    @property
    def hidden_layer_sizes(self) -> tuple[int, ...]:
        return (*self.channels, *self.dense)
