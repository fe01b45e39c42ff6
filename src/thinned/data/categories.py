"""One-hot encoding of bounded width."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.parsing import DataWarning
from thinned.data.table import fold

MAX_LEVELS = 1000
FEW_LEVELS = 16  # with no more than this, even a level seen once gets a feature
MIN_COUNT = 3  # a feature for a rarer level could only memorise its rows
GAP = ""

_WHOLE = re.compile(r"(-?\d+)\.0+")


def count_levels(values: pa.Array) -> Counter[str]:
    levels, rows = _factorize(values)
    counts: Counter[str] = Counter()
    for level, count in zip(levels, np.bincount(rows, minlength=len(levels)).tolist(), strict=True):
        counts[level] += count
    return +counts


def choose_levels(counts: Counter[str]) -> tuple[tuple[str, ...], float]:
    """The levels that get a feature of their own, and the share of rows left to the pool of rare ones."""
    ranked = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
    kept = [level for level in ranked if len(counts) <= FEW_LEVELS or counts[level] >= MIN_COUNT]
    return tuple(sorted(kept)), 1 - sum(counts[level] for level in kept) / counts.total()


def to_features(values: pa.Array, name: str, levels: Sequence[str], pooled: float, first: int) -> np.ndarray:
    """Each row's feature, counted from ``first``. Unknown levels join the pool, or get -1 where there is none."""
    found, rows = _factorize(values)
    known = {level: first + k for k, level in enumerate(levels)}
    is_new = np.array([level not in known and level != GAP for level in found])[rows]
    if len(rows) and is_new.mean() > pooled + 0.2 + len(rows) ** -0.5:  # the last term allows for chance
        example = found[rows[is_new.argmax()]]
        message = f"{is_new.mean():.0%} of the values in column {name!r}, such as {example!r}, were not in training"
        warnings.warn(message, DataWarning, stacklevel=2)
    unknown = first + len(levels) if pooled else -1
    return np.array([known.get(level, unknown) for level in found], np.int32)[rows]


def _factorize(values: pa.Array) -> tuple[list[str], np.ndarray]:
    """The levels, which may repeat, and each row's position among them."""
    if not pa.types.is_dictionary(values.type):
        values = pc.dictionary_encode(values)
    levels = [*map(_level, values.dictionary.to_pylist()), GAP]
    return levels, values.indices.cast(pa.int32()).fill_null(len(levels) - 1).to_numpy()


def _level(value: Any) -> str:
    if value is None or value != value:
        return GAP
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = fold(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text
