"""Telling the user about cells that could not be read."""

import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import is_filled


class DataWarning(UserWarning):
    """Some of the data was left out, or was not what its column led us to expect.

    Examples
    --------
    To stop at such data, turn the warning into an error:

    >>> import warnings
    >>> from thinned.data import DataWarning, fit_encoder
    >>> with warnings.catch_warnings(action="error", category=DataWarning):
    ...     fit_encoder({"id": range(20), "size": [1, 2] * 10})
    Traceback (most recent call last):
    thinned.data.cells.problems.DataWarning: column 'id' is left out (an ID: ...
    """


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


class Place(NamedTuple):
    """Where some values come from, for messages."""

    column: str
    first_row: int = 0

    def quote(self, values: pa.Array, is_at_fault: np.ndarray) -> str:
        """The first value at fault, with its column and row."""
        row = int(is_at_fault.argmax())
        return f"{str(values[row])[:40]!r} in column {self.column!r}, row {self.first_row + row},"

    def infinite(self, row: int) -> ValueError:
        return ValueError(
            f"column {self.column!r} holds inf in row {self.first_row + row}; replace it with a number or a gap"
        )


def report_unread(parsed: np.ndarray, text: pa.Array, kind: str, spelling: Spelling, place: Place) -> None:
    """A few unreadable cells become gaps, with a warning. If most are, the column is not what it was taken for."""
    is_unread = np.isnan(parsed) & is_filled(text)
    if not is_unread.any():
        return
    problem = f"{place.quote(text, is_unread)} is not a {kind}"
    n_expected = pc.sum(pc.is_in(text, pa.array(spelling.gap_words, text.type))).as_py()
    if is_unread.sum() - n_expected > (len(text) - text.null_count) / 2:
        raise ValueError(f"{problem}, nor are most others; see --column NAME=KIND and --decimal")
    warn(f"{problem}; {is_unread.sum()} such value(s) taken as gaps")
