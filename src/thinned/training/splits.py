"""Which rows each network trains on, and which it holds out."""

from typing import NamedTuple

import numpy as np

from thinned._support.types import RowNumbers
from thinned.engines import Examples
from thinned.nets.losses import ClassLoss
from thinned.training.copies import Groups

_GOLDEN = (5**0.5 - 1) / 2


class Split(NamedTuple):
    training: RowNumbers
    held_out: RowNumbers


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """At most that many of them, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, count).astype(np.int64)] if len(rows) > count else rows


def split_rows(
    data: Examples,
    n_networks: int,
    fraction: float,
    seed: int,
    groups: Groups | None = None,
    must_keep_groups: bool = False,
) -> list[Split]:
    """Training and validation rows for each network. With a fraction of 1 / n_networks these are folds.

    The parts are stratified, by class or by the size of the target. A class's last row always trains.
    Rows of weight zero are in neither part. Rows with the same number in `groups` stay together.
    """
    rows = np.flatnonzero(data.weights)
    if not fraction:
        return [Split(rows, rows[:0])] * n_networks
    if groups is not None:
        leaders = rows[np.unique(groups[rows], return_index=True)[1]]
        spares_classes = not must_keep_groups  # the first row of a user's group says little about its others
        parts = [held_out for _, held_out in _split(data, leaders, n_networks, fraction, seed, spares_classes)]
        if all(map(len, parts)):  # not so if each class is one row and its copies
            masks = [np.isin(groups[rows], groups[part]) for part in parts]
            return [Split(rows[~is_held_out], rows[is_held_out]) for is_held_out in masks]
    return _split(data, rows, n_networks, fraction, seed)


def _split(
    data: Examples, rows: RowNumbers, n_networks: int, fraction: float, seed: int, spares_classes: bool = True
) -> list[Split]:
    rows = np.random.default_rng(seed).permutation(rows)
    strata = data.targets if data.targets.ndim == 1 else data.targets[:, 0]
    rows = rows[np.argsort(strata[rows], kind="stable")]
    # Multiples of the golden ratio spread neighbours evenly, so any stretch of this order is stratified.
    rows = rows[np.argsort(np.arange(len(rows)) * _GOLDEN % 1)]
    splits = []
    for member in range(n_networks):
        start = len(rows) * member / n_networks
        count = min(max(round(start + fraction * len(rows)) - round(start), 1), len(rows) - 1)
        held_out = np.roll(np.arange(len(rows)) < count, round(start))
        if spares_classes and isinstance(data.loss, ClassLoss):
            _release_last_rows(data, rows, held_out)
        splits.append(Split(np.sort(rows[~held_out]), np.sort(rows[held_out])))
    return splits


def _release_last_rows(data: Examples, rows: RowNumbers, held_out: np.ndarray) -> None:
    if data.targets.ndim == 2 and data.n_outputs > 1:  # several labels for each row
        present = data.targets[rows] > 0
        untrained = present[:, present.any(axis=0) & ~present[~held_out].any(axis=0)]
        held_out[untrained.argmax(axis=0)] = False
    else:
        labels = data.targets[rows].ravel().astype(np.int64)
        for label in np.setdiff1d(labels[held_out], np.flatnonzero(np.bincount(labels[~held_out]))):
            held_out[np.argmax(labels == label)] = False
