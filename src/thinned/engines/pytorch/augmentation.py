"""Random shifts and mirror images of a training batch."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

_SIDE_OVER_SHIFT = 12


def augmented(images: Tensor, kinds: Collection[str], seed: int, first_example: int) -> Tensor:
    """A shift repeats the edge. Example e of a batch gets the same draws however the batch is shared among ranks.

    The channels may be first or last, or have no axis.
    """
    if images.ndim == 3:
        return augmented(images[:, None], kinds, seed, first_example)[:, 0]
    are_last = images.shape[3] < images.shape[1]
    pixels = images if are_last else images.permute(0, 2, 3, 1)
    n_images, height, width, n_channels = pixels.shape
    draws = np.random.default_rng(seed).random((first_example + n_images, 3))[first_example:]

    def sources(side: int, draws: np.ndarray) -> np.ndarray:
        """For each image, where each of its rows or columns comes from."""
        most = max(round(side / _SIDE_OVER_SHIFT), 1) if "shift" in kinds else 0
        shifts = (draws * (2 * most + 1)).astype(np.int64) - most
        return np.clip(np.arange(side) + shifts[:, None], 0, side - 1)

    rows, columns = sources(height, draws[:, 0]), sources(width, draws[:, 1])
    if "flip" in kinds:
        columns = np.where(draws[:, 2:] < 0.5, columns[:, ::-1], columns)
    places = (np.arange(n_images)[:, None, None] * height + rows[:, :, None]) * width + columns[:, None, :]
    chosen = torch.from_numpy(places.ravel()).to(images.device)
    moved = pixels.reshape(-1, n_channels).index_select(0, chosen).view(pixels.shape)
    return moved if are_last else moved.permute(0, 3, 1, 2).contiguous()
