"""Whole numbers that are codes, such as those of stores: a value says nothing about the next one.

Only the targets can tell. Such a column stays a number, but gets a knot at each of its values.
"""

import numpy as np

from thinned._support.types import Doubles

_FEWEST_VALUES, _MOST_VALUES = 7, 10_000
_FEWEST_ROWS_EACH = 3  # on average
_LARGEST = 2**24  # up to which float32, as in ONNX, tells all whole numbers apart
_MOST_SURPRISE = 10.0  # from one value, so that a few thresholds in an amount don't make it a code
_SHUFFLES = 3
_STANDARD_ERRORS = 4
_LEAST_EXCESS = 0.2  # over chance; with thousands of values, less is significant but does not pay for their weights


def is_code(numbers: Doubles, outcomes: Doubles) -> bool:
    """Whether the mean outcome jumps from each value to the next by more than chance. `outcomes` is (rows, any)."""
    is_present = ~np.isnan(numbers)
    numbers, outcomes = numbers[is_present], outcomes[is_present]
    if not len(numbers) or (numbers[:100] % 1).any() or (numbers % 1).any() or np.abs(numbers).max() > _LARGEST:
        return False
    _, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if not _FEWEST_VALUES <= len(counts) <= min(_MOST_VALUES, len(numbers) / _FEWEST_ROWS_EACH):
        return False
    outcomes = outcomes[:, outcomes.std(axis=0) > 0]
    if not outcomes.size:
        return False
    outcomes, random = outcomes / outcomes.std(axis=0), np.random.default_rng(0)
    by_chance = np.mean([_roughness(random.permutation(places), counts, outcomes) for _ in range(_SHUFFLES)])
    standard_error = 2 / np.sqrt(len(counts))  # of a mean of squares, whose neighbours are correlated
    excess = _roughness(places, counts, outcomes) - by_chance
    return bool(excess > max(_STANDARD_ERRORS * standard_error, _LEAST_EXCESS * by_chance))


def _roughness(places: np.ndarray, counts: np.ndarray, outcomes: Doubles) -> float:
    """How far each value's mean lies from that of its two neighbours, in standard errors, squared and averaged."""
    means = np.stack([np.bincount(places, column) / counts for column in outcomes.T])
    distances = means[:, 1:-1] - (means[:, :-2] + means[:, 2:]) / 2
    variances = 1 / counts[1:-1] + (1 / counts[:-2] + 1 / counts[2:]) / 4
    return float(np.minimum(np.square(distances) / variances, _MOST_SURPRISE).mean())
