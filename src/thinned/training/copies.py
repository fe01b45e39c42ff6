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
from thinned._support.types import Doubles, Matrix, RowNumbers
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


class _Repeats(NamedTuple):
    """The rows that may be copies. The arrays hold only these, as a table may have very many others."""

    rows: RowNumbers
    groups: np.ndarray
    sizes: np.ndarray  # of each one's group
    log_chance: Doubles  # that its target would recur by chance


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
    n_rows, repeats = len(data), _find_repeats(data)
    if repeats is None:
        return None
    rows, groups, sizes, log_chance = repeats
    if columns:
        log_chance = log_chance + _log_chance_of_inputs(data.X, columns, rows, sizes)
        is_copy = n_rows * np.exp(log_chance) < 0.5  # the repeats that independent columns would give
        rows, groups = rows[is_copy], groups[is_copy]
    if not len(rows):
        return None
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    leaders = np.arange(n_rows)  # for each row, the first of its copies
    leaders[rows] = rows[firsts[places]]
    return (np.cumsum(leaders == np.arange(n_rows)) - 1)[leaders]


def _find_repeats(data: Examples) -> _Repeats | None:
    """None if there are none, or if the table as a whole looks like one that repeats rows by chance."""
    inputs, n_rows = _numbered(data.row_hashes), len(data)
    if inputs.max() == n_rows - 1:
        return None
    answers = _numbered(hash_rows(data.targets))
    groups = _numbered(inputs * np.int64(n_rows) + answers)
    sizes = _counted(groups)
    is_copy = (sizes > 1) & (sizes <= max(_LARGEST_GROUP * n_rows, 2))
    if not is_copy.any():
        return None
    n_with_inputs = _counted(inputs)
    disagrees = sizes < n_with_inputs  # with another row that has the same inputs
    share_disagreeing = disagrees[n_with_inputs > 1].mean()
    times_copied = np.gcd.reduce(sizes)  # above 1 if, say, a whole file was appended to itself
    disagree_often = share_disagreeing > (0.2 if times_copied == 1 else 0.5)  # chance does that, and copying doesn't
    are_all_common = np.mean(n_with_inputs <= 4 * times_copied) < 0.05  # so new rows will have the same inputs again
    if share_disagreeing > 0.1 and answers.max() > max(groups.max() / 2, 20):
        rows = np.flatnonzero(is_copy)  # noisy measurements, which hardly recur by chance
        return _Repeats(rows, groups[rows], sizes[rows], _log_share_of_others(answers, rows, sizes[rows]))
    if disagree_often or are_all_common:
        return None
    rows = np.flatnonzero(is_copy & ~disagrees)
    return _Repeats(rows, groups[rows], sizes[rows], np.zeros(len(rows)))


def _log_chance_of_inputs(X: Matrix, columns: Sequence[SourceColumn], rows: RowNumbers, sizes: np.ndarray) -> Doubles:
    """Of drawing the inputs of each of those rows again, if the columns were independent."""
    hashes = spill.zeros((len(columns), X.shape[0]), np.uint64)
    for start in range(0, X.shape[0], _ROWS_AT_ONCE):
        part = X[(span := slice(start, start + _ROWS_AT_ONCE))]
        part = part if isinstance(part, np.ndarray) else part.tocsc()
        hashes[:, span] = [hash_rows(part[:, column.features]) for column in columns]
    total = np.zeros(len(rows))
    for values, column in zip(hashes, columns, strict=True):
        # A category is learnt only from its own rows, however few they are.
        total += _log_share_of_others(values, rows, 0 if column.is_category else sizes)
    return total


def _log_share_of_others(values: np.ndarray, rows: RowNumbers, n_own: np.ndarray | int) -> Doubles:
    """For each of those rows, the share of all the rows that have its value, besides its own copies."""
    own, wanted = pd.factorize(values[rows])
    counts = np.bincount(pd.Index(wanted).get_indexer(values) + 1)[1:]
    return np.log((counts[own] - n_own + 0.01) / len(values))


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Equal keys get equal numbers, which count up from 0 in order of first appearance."""
    return pd.factorize(keys)[0].astype(np.int32 if len(keys) < 2**31 else np.int64)


def _counted(numbers: np.ndarray) -> np.ndarray:
    """How many rows have each row's number."""
    return np.bincount(numbers).astype(numbers.dtype)[numbers]
