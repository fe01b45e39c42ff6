"""The order in time of a table's rows, as its encoded date columns give it."""

import numpy as np

from thinned._support.types import Matrix
from thinned.data import Encoder
from thinned.data.columns.date import Date
from thinned.model.calibration import feature_values
from thinned.model.inputs import InputEncoder
from thinned.training.splits import Split

_STRETCH = 0.2  # of the rows


def date_features(encoder: InputEncoder) -> list[int]:
    """For each date column, the feature that rises with it. The latest comes first: a sale's date, before a birth's."""
    if not isinstance(encoder, Encoder):
        return []
    dates = [j for j, column in enumerate(encoder.columns) if isinstance(column, Date)]
    first_numbers = np.cumsum([0] + [column.n_numbers for column in encoder.columns])
    dates.sort(key=lambda j: -encoder.numbers.centre[first_numbers[j]])
    return [int(np.argmax(encoder.output_columns == j)) for j in dates]


def splits_in_time(times: np.ndarray, count: int) -> list[Split]:
    """Up to `count` stretches of a fifth of the rows, the latest first, each held out from all that comes before it.

    They lie in the later half, so more than two overlap: shorter ones would not show how errors grow with time.
    Rows of one time stay together.
    """
    _, steps, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return []
    shares = np.cumsum(sizes) / len(times)  # up to each time, inclusive
    stretches = set()
    for start in np.linspace(1 - _STRETCH, max(1 - count * _STRETCH, 0.5), count):
        before = int(np.argmin(np.abs(shares[:-1] - start)))
        stretches.add((before, max(int(np.argmin(np.abs(shares - start - _STRETCH))), before + 1)))
    return [
        Split(np.flatnonzero(steps <= before), np.flatnonzero((before < steps) & (steps <= last)))
        for before, last in sorted(stretches, reverse=True)
    ]


def end_of(X: Matrix, feature: int) -> float:
    """The feature at the last date. A few dates far beyond the rest, such as 2099 for "never", don't count."""
    times = feature_values(X, feature)
    middle, late = np.quantile(times, [0.5, 0.99])
    return float(times[times <= late + (late - middle) / 4].max())
