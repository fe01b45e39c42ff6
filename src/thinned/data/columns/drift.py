"""Warnings for a column that is unlike it was in training, as when it is empty or has changed places with another."""

from collections.abc import Sequence

import numpy as np

from thinned.data.cells.problems import warn

FEWEST_ROWS = 5
SAMPLED_ROWS = 256  # of a table's numbers


def usual_ranges(sample: np.ndarray, is_bounded: np.ndarray) -> np.ndarray:
    """For each column of numbers: the range of nearly all its values, if it `is_bounded`, and its share of gaps."""
    ordered = np.sort(sample, axis=0)  # with the gaps last
    n_values = np.count_nonzero(~np.isnan(sample), axis=0)
    n_outside, columns = n_values // 200, np.arange(sample.shape[1])
    is_bounded = is_bounded & (n_values >= 30)
    low = np.where(is_bounded, ordered[n_outside, columns], -np.inf)
    high = np.where(is_bounded, ordered[n_values - 1 - n_outside, columns], np.inf)
    return np.column_stack([low, high, 1 - n_values / len(sample)])


def check_numbers(names: Sequence[str], sample: np.ndarray, usual: np.ndarray) -> None:
    """`usual` is what `usual_ranges` gave. A date has several columns under one name."""
    low, high, usual_gaps = usual.T
    n_gaps, n_outside = np.isnan(sample).sum(axis=0), ((sample < low) | (sample > high)).sum(axis=0)
    for j in np.flatnonzero(_is_excess(n_gaps, len(sample), usual_gaps)).tolist():
        if j == 0 or names[j] != names[j - 1]:
            check_gaps(names[j], n_gaps[j], len(sample), usual_gaps[j])
    for j in np.flatnonzero(_is_excess(n_outside, len(sample), 0.0)).tolist():
        share, bounds = n_outside[j] / len(sample), f"{low[j]:.4g} to {high[j]:.4g}"
        warn(f"{share:.0%} of the values in column {names[j]!r} lie outside its range in training, {bounds}")


def check_gaps(name: str, n_gaps: float, n_rows: int, usual: float) -> None:
    if _is_excess(n_gaps, n_rows, usual):
        warn(f"{n_gaps / n_rows:.0%} of the values in column {name!r} are gaps, against {usual:.0%} in training")


def check_new_levels(name: str, is_new: np.ndarray, pooled: float, example: str) -> None:
    if is_new.mean() > pooled + 0.2 + len(is_new) ** -0.5:
        warn(f"{is_new.mean():.0%} of the values in column {name!r}, such as {example!r}, were not in training")


def _is_excess(count: np.ndarray | float, n_rows: int, usual: np.ndarray | float) -> np.ndarray:
    """Whether a share is far above the usual one. The last term allows for chance."""
    return np.logical_and(n_rows >= FEWEST_ROWS, count / n_rows > usual + 0.25 + n_rows**-0.5)
