"""The encoding that a user's own module expects: ids as they are, and sequences scaled by feature."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from thinned.data.files.images import ImageFiles
from thinned.data.table import column_names
from thinned.model.inputs import ArrayEncoder, is_whole, values_along

_UNIT_CHANGE = np.log(2)  # a typical ratio of neighbours' spreads above this tells of different units


def encoder_for_module(X: Any, network: Callable[..., Any], n_outputs: int, standardize: bool) -> ArrayEncoder | None:
    """None if X is to be encoded as for any other net."""
    from thinned.engines.pytorch import probes

    if sparse.issparse(X) or isinstance(X, ImageFiles) or (numbers := _plain_numbers(X)) is None:
        return None
    shape = numbers.shape[1:]
    if is_whole(numbers) and (id_type := probes.id_type(network, shape, n_outputs)):
        return ArrayEncoder(shape, column_names(X), id_type=id_type)
    if len(shape) == 1 or not standardize:
        return None
    axis = _channel_axis(numbers, probes.count_channels(network, shape, n_outputs))
    return ArrayEncoder.fit(X, standardize, axis)


def _plain_numbers(X: Any) -> np.ndarray | None:
    try:
        numbers = np.asarray(X)
        if numbers.dtype == object and set(map(type, numbers.flat)) == {int}:  # pandas' nullable integers
            numbers = numbers.astype(np.int64)
    except OverflowError, ValueError:  # rows of unequal length, for which the table encoder has the better message
        return None
    return numbers if numbers.dtype.kind in "biuf" and numbers.ndim > 1 and numbers.size else None


def _channel_axis(numbers: np.ndarray, n_channels: int | None) -> int:
    """The axis of a row that holds its channels or features, given how many the module's first layer takes."""
    shape = numbers.shape[1:]
    layer_axis = shape.index(n_channels) if shape.count(n_channels) == 1 else None
    if len(shape) > 2:
        shorter_end = 0 if shape[0] <= shape[-1] else len(shape) - 1  # images have fewer channels than pixels a side
        return shorter_end if layer_axis is None else layer_axis
    log_spreads = [_log_spreads(values_along(numbers, axis)) for axis in (0, 1)]
    # Clear signs in the data come first, since the first layer may be one that mixes the time steps.
    changes_units = [len(each) > 1 and np.abs(np.diff(each)).mean() > _UNIT_CHANGE for each in log_spreads]
    if changes_units.count(True) == 1:
        return changes_units.index(True)
    if layer_axis is not None:
        return layer_axis
    return int(np.argmin([each.mean() for each in log_spreads]))  # one feature spreads less than a mix of several


def _log_spreads(values: np.ndarray) -> np.ndarray:
    """Of the rows that vary. If none does, a single zero."""
    varying = values[np.ptp(values, axis=1) > 0]
    return np.log(varying.std(axis=1)) if len(varying) else np.zeros(1)
