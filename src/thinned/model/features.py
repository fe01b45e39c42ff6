"""Images for a pretrained net: as pixels from 0 to 1 or, if the net is frozen, as the features that it gives."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from thinned._support.files import prefixed, under
from thinned._support.threads import thread_count
from thinned._support.types import Arrays, Floats, Inputs, Matrix
from thinned.data.files.images import ImageFiles
from thinned.model.inputs import ArrayEncoder, as_numbers
from thinned.nets.pretrained import Described

if TYPE_CHECKING:
    from thinned.engines.pytorch.backbone import Backbone

_PIXELS_AT_ONCE = 8 * 224**2
_MOST_REMEMBERED = 2**25  # floats


def pixel_encoder(X: Inputs) -> ArrayEncoder:
    """White is 255, or 1 for fractions that never exceed it."""
    numbers = as_numbers(X)
    if len(numbers.shape) != 4 or numbers.shape[1] not in (1, 3):
        raise ValueError(
            f"a pretrained net takes X of shape (rows, 1 or 3 channels, height, width), not {numbers.shape}. "
            "If the channels are last, use X.transpose(0, 3, 1, 2)"
        )
    low, high = (0, 255) if isinstance(numbers, ImageFiles) else (np.nanmin(numbers), np.nanmax(numbers))
    if low < 0 or high > 255:
        raise ValueError(
            f"a pretrained net takes pixels from 0 to 255, or from 0 to 1, and normalises them itself. "
            f"X runs from {low:g} to {high:g}"
        )
    white, n_channels = 1.0 if high <= 1 and numbers.dtype.kind in "fb" else 255.0, numbers.shape[1]
    plain = ArrayEncoder.fit(X, standardize=False)
    return replace(plain, offset=np.zeros(n_channels), scale=np.full(n_channels, white))


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureEncoder(ArrayEncoder):
    """Its own fields are those of `pixel_encoder`."""

    described: Described
    backbone: Backbone = field(repr=False)
    device: str = "cpu"
    n_jobs: int | None = None
    _known: dict[bytes, Floats] = field(default_factory=dict, repr=False)  # features, by the digest of an image

    def __getstate__(self) -> dict[str, Any]:
        """Without what it remembers of users' images."""
        return vars(self) | {"_known": {}}

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return (self.described.n_features,)

    def transform(self, X: Any) -> Matrix:
        """A fit's scores and verdict ask for its rows again, so the features of the first images are remembered."""
        pixels, parts = super().transform(X), []
        count = math.ceil(_PIXELS_AT_ONCE / max(math.prod(self.shape[1:]), (self.described.size or 1) ** 2))
        with self.backbone.running(self.device, thread_count(self.n_jobs)) as compute:
            for first in range(0, pixels.shape[0], count):
                images = pixels[first : first + count]
                keys = [hashlib.sha256(image).digest() for image in images]
                new = [i for i, key in enumerate(keys) if key not in self._known]
                found = dict(zip((keys[i] for i in new), compute(images[new]) if new else (), strict=True))
                parts += [found[key] if key in found else self._known[key] for key in keys]
                if len(self._known) * self.described.n_features < _MOST_REMEMBERED:
                    self._known.update(found)
        return np.array(parts)

    def describe(self) -> list[tuple[str, str, str]]:
        note = f"{self.described.n_features:,} features from {self.described.name}, frozen"
        return [(" × ".join(map(str, self.shape)), "image", note)]

    def state(self) -> tuple[dict[str, Any], Arrays]:
        from thinned.engines.pytorch.net import to_arrays

        meta, arrays = super().state()
        weights = prefixed("backbone", to_arrays(self.backbone.state_dict()))
        return meta | {"kind": "features", "pretrained": asdict(self.described)}, prefixed("pixels", arrays) | weights

    @classmethod
    def from_state(cls, meta: Mapping[str, Any], arrays: Arrays) -> FeatureEncoder:
        from thinned.engines.pytorch.backbone import rebuild

        pixels, described = ArrayEncoder.from_state(meta, under("pixels", arrays)), Described(**meta["pretrained"])
        return cls(**vars(pixels), described=described, backbone=rebuild(described, under("backbone", arrays)))
