"""One-hot encoding of bounded width."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.columns import drift
from thinned.data.columns.base import Column, are_distinct_texts
from thinned.data.names import fold

MAX_LEVELS = 10_000
FEW_LEVELS = 16  # with no more than this, even a level seen once gets a feature
MOST_SINGLE_LEVELS = 32  # and with no more than this, it does if the pool would be large
LARGE_POOL = 0.2  # of the rows
GAP = ""

_WHOLE = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class Category(Column):
    """Its features are those of the levels, then the spare ones, then that of the pool if there is one."""

    kind = "category"
    levels: tuple[str, ...]
    pooled: float = 0.0  # the share of training rows whose levels are too rare for a feature
    gaps: float = 1.0  # the share of training rows without a value; 1 if that is not known
    n_spare: int = 0  # features kept for the levels that `partial_fit` has yet to meet

    @classmethod
    def fit(cls, counts: Counter[str], n_spare: int, largest_pool: float, most_levels: int) -> Category:
        ranked = sorted(counts, key=lambda level: (-counts[level], level))[:most_levels]
        # A feature for a level of one or two rows mostly memorises them, but losing much of the column is worse.
        choices = (1,) if len(counts) <= FEW_LEVELS else (3, 2, 1) if len(counts) <= MOST_SINGLE_LEVELS else (3, 2)
        for fewest_rows in choices:
            kept = [level for level in ranked if counts[level] >= fewest_rows]
            pooled = 1 - sum(counts[level] for level in kept) / counts.total()
            if pooled <= largest_pool:
                break
        return cls(tuple(sorted(kept)), pooled, counts[GAP] / counts.total(), n_spare)

    @property
    def width(self) -> int:
        return len(self.levels) + self.n_spare + (1 if self.pooled else 0)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {level: k for k, level in enumerate(self.levels)}

    def features(self, values: pa.Array, name: str, first: int) -> np.ndarray:
        """Each row's feature, counted from ``first``. Unknown levels join the pool, or get -1 where there is none."""
        found, rows = _factorize(values)
        known = self._positions
        is_gap = np.array([level == GAP for level in found])
        is_new = (np.array([level not in known for level in found]) & ~is_gap)[rows]
        if is_new.any():
            drift.check_new_levels(name, is_new, self.pooled, example=found[rows[is_new.argmax()]])
        drift.check_gaps(name, int(is_gap[rows].sum()), len(rows), self.gaps)
        unknown = first + self.width - 1 if self.pooled else -1
        return np.array([first + known[level] if level in known else unknown for level in found], np.int32)[rows]

    def extended(self, values: pa.Array) -> Category:
        """With the commonest new levels in its spare features."""
        known = set(self.levels)
        new = [level for level, _ in count_levels(values).most_common() if level not in known][: self.n_spare]
        return replace(self, levels=(*self.levels, *new), n_spare=self.n_spare - len(new)) if new else self

    def describe(self) -> str:
        pool = f", rare ones pooled ({self.pooled:.1%} of rows)" if self.pooled else ""
        return f"one-hot, {len(self.levels)} values{pool}"

    def is_valid(self) -> bool:
        has_shares = 0 <= self.pooled <= 1 and 0 <= self.gaps <= 1
        return are_distinct_texts(self.levels) and has_shares and self.n_spare in range(MAX_LEVELS)


def count_levels(values: pa.Array) -> Counter[str]:
    levels, rows = _factorize(values)
    counts: Counter[str] = Counter()
    for level, count in zip(levels, np.bincount(rows, minlength=len(levels)).tolist(), strict=True):
        counts[level] += count
    return +counts


def _factorize(values: pa.Array) -> tuple[list[str], np.ndarray]:
    """The levels, which may repeat, and each row's position among them."""
    if not pa.types.is_dictionary(values.type):
        values = pc.dictionary_encode(values)
    levels = [*map(_level, values.dictionary.to_pylist()), GAP]
    return levels, values.indices.cast(pa.int32()).fill_null(len(levels) - 1).to_numpy()


def _level(value: object) -> str:
    if value is None or value != value:
        return GAP
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = fold(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text
