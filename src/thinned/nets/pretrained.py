"""The description of a pretrained net for images. The torch engine loads it."""

import os
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any


@dataclass(frozen=True)
class Pretrained:
    """An image model from the Hugging Face hub or from a folder, under a new head with dropout.

    X holds images of shape (rows, channels, height, width), with pixels from 0 to 255 or from 0 to 1. They are scaled
    and normalised as the model's authors did. It needs ``pip install ".[pretrained]"``.

    Parameters
    ----------
    name : str or path-like
        Such as "facebook/dinov2-small", or a folder that ``save_pretrained`` wrote. A model of timm, such as
        "timm/resnet18.a1_in1k", also needs that library.
    frozen : bool, default=None
        If True, its features are computed once, and fully connected nets learn from them on the sparse engine. If
        False, its own weights learn too. None is True unless the estimator has ``augment``.
    size : int, default=None
        The side to which images are scaled. None is the model's own; less is quicker.

    Examples
    --------
    >>> Pretrained("facebook/dinov2-small")  # nothing is downloaded until a fit
    Pretrained(name='facebook/dinov2-small', frozen=None, size=None)
    """

    name: str | os.PathLike[str]
    frozen: bool | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | os.PathLike) or not os.fspath(self.name):
            raise ValueError(f"name={self.name!r} is not allowed: use a model's name on the hub, or a folder")
        if self.frozen not in (None, True, False):
            raise ValueError(f"frozen={self.frozen!r} is not allowed: use True, False or None")
        if self.size is not None and not (isinstance(self.size, Integral) and self.size > 0):
            raise ValueError(f"size={self.size!r} is not allowed: use a positive integer, or None")
        object.__setattr__(self, "name", os.fspath(self.name))
        object.__setattr__(self, "size", self.size and int(self.size))


@dataclass(frozen=True)
class Described(Pretrained):
    """With all that is needed to build it again without its source, apart from the weights."""

    config: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)  # that of `transformers`
    mean: tuple[float, ...] = field(default=(), repr=False)  # of each channel, for pixels from 0 to 1
    std: tuple[float, ...] = field(default=(), repr=False)
    n_features: int = field(default=0, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mean", "std"):
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))
