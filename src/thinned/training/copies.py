"""Finding the rows that are copies of one another, as a join or oversampling leaves them.

A net that is validated on copies of its training rows is rewarded for learning them by heart. But a table with few
possible rows repeats them by chance, and so will new data: those repeats are observations like any other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thinned._support import spill
from thinned._support.hashing import hash_rows
from thinned._support.types import Matrix
from thinned.data import Encoder
from thinned.engines import Examples
from thinned.model.inputs import InputEncoder

Groups = NDArray[np.int64]

_MOST_COLUMNS = 256  # among more, no row recurs by chance
_ROWS_AT_ONCE = 2**15
_LARGEST_GROUP = 0.05  # of the rows; more would not fit in a fold


class SourceColumn(NamedTuple):
    """One of the user's columns, within the encoded rows."""

    features: slice
    is_category: bool


def source_columns(encoder: InputEncoder) -> list[SourceColumn]:
    """None of them, if they are too many for a row to recur by chance."""
    if encoder.n_features >= _MOST_COLUMNS:
        return []
    if not isinstance(encoder, Encoder):
        return [SourceColumn(slice(j, j + 1), False) for j in range(encoder.n_features) if len(encoder.shape) == 1]
    owners, starts, widths = np.unique(encoder.output_columns, return_index=True, return_counts=True)
    return [
        SourceColumn(slice(start, start + width), encoder.columns[j].kind == "category")
        for j, start, width in zip(owners, starts, widths, strict=True)
    ]


def find_copies(data: Examples, columns: Sequence[SourceColumn]) -> Groups | None:
    """A number for each row, which only its copies share. None if there are no copies.

    `columns` may be empty where the inputs are so many that no row could recur by chance.
    """
    inputs = _numbered(data.row_hashes)
    n_rows = len(inputs)
    if inputs.max() == n_rows - 1:
        return None
    answers = _numbered(hash_rows(data.targets))
    groups = _numbered(inputs * n_rows + answers)
    sizes = np.bincount(groups)[groups]
    is_copy = (sizes > 1) & (sizes <= max(_LARGEST_GROUP * n_rows, 2))
    if not is_copy.any():
        return None
    n_with_inputs = np.bincount(inputs)[inputs]
    disagrees = sizes < n_with_inputs  # with another row that has the same inputs
    share_disagreeing = disagrees[n_with_inputs > 1].mean()
    times_copied = np.gcd.reduce(sizes)  # above 1 if, say, a whole file was appended to itself
    disagree_often = share_disagreeing > (0.2 if times_copied == 1 else 0.5)  # chance does that, and copying doesn't
    are_all_common = np.mean(n_with_inputs <= 4 * times_copied) < 0.05  # so new rows will have the same inputs again
    if share_disagreeing > 0.1 and answers.max() > max(groups.max() / 2, 20):
        log_chance = _log_share_of_others(answers, sizes)  # noisy measurements, which hardly recur by chance
    elif disagree_often or are_all_common:
        return None
    else:
        is_copy, log_chance = is_copy & ~disagrees, np.zeros(n_rows)
    if columns:
        log_chance = log_chance + _log_chance_of_inputs(data.X, columns, sizes)
        is_copy &= n_rows * np.exp(log_chance) < 0.5  # the repeats that independent columns would give
    return _numbered(np.where(is_copy, groups, -1 - np.arange(n_rows))) if is_copy.any() else None


def _log_chance_of_inputs(X: Matrix, columns: Sequence[SourceColumn], sizes: Groups) -> NDArray[np.float64]:
    """Of drawing each row's inputs again, if the columns were independent."""
    hashes, total = spill.zeros((len(columns), len(sizes)), np.uint64), np.zeros(len(sizes))
    for start in range(0, len(sizes), _ROWS_AT_ONCE):
        part = X[(rows := slice(start, start + _ROWS_AT_ONCE))]
        part = part if isinstance(part, np.ndarray) else part.tocsc()
        hashes[:, rows] = [hash_rows(part[:, column.features]) for column in columns]
    for values, (_, is_category) in zip(map(_numbered, hashes), columns, strict=True):
        # A category is learnt only from its own rows, however few they are.
        total += _log_share_of_others(values, 0 if is_category else sizes)
    return total


def _log_share_of_others(values: Groups, n_own: Groups | int) -> NDArray[np.float64]:
    """The share of the rows that have each row's value, besides its own copies."""
    return np.log((np.bincount(values)[values] - n_own + 0.01) / len(values))


def _numbered(keys: np.ndarray) -> Groups:
    """Equal keys get equal numbers, which count up from 0 in order of first appearance."""
    return pd.factorize(keys)[0].astype(np.int64)
