"""How a regressor's errors vary from row to row: their size, learnt by a small net, and their skew."""

import math
from typing import cast

import numpy as np
from numpy.typing import NDArray

from thinned._support.seeds import derive_seed
from thinned._support.types import Doubles, Matrix
from thinned.engines import Examples
from thinned.model.calibration import MOST_LOG_SPREAD
from thinned.nets.losses import GammaDeviance
from thinned.nets.network import Network
from thinned.settings import Settings, values_of
from thinned.settings.defaults import Problem, candidates
from thinned.training.copies import Groups
from thinned.training.cores import Cores
from thinned.training.loop import train
from thinned.training.run import DivergenceError, Part, Run
from thinned.training.splits import split_rows
from thinned.training.starts import fresh_starts

_FEWEST_ROWS = 200
_LEAST_SIZE = 0.1  # of the mean error; it is added to each, as the loss takes logarithms
_NET = Settings((16,), dropout=0.1, weight_decay=1.0, learning_rate_init=0.01, max_iter=8, n_networks=4)
_ROWS_PER_POINT, _MOST_POINTS = 400, 10
_TAIL = 0.05  # the skew is measured at this quantile, on each side
_LEAST_REACH = 0.05  # of the other side's


def learn_spread(
    X: Matrix, errors: Doubles, groups: Groups | None, seed: int, n_threads: int
) -> tuple[Network, Doubles] | None:
    """A net for the logarithm of the errors' size, and each row's factor from a part of it that never saw that row.

    None unless those factors explain the errors better than a constant does, by two standard errors.
    """
    means = np.abs(errors).mean(axis=0)
    if len(errors) < _FEWEST_ROWS or not means.all():
        return None
    sizes = (np.abs(errors) / means + _LEAST_SIZE) / (1 + _LEAST_SIZE)
    data = Examples(X, sizes.astype(np.float32), np.ones(len(sizes), np.float32), GammaDeviance(), sizes.shape[1])
    (recipe,) = candidates(values_of(_NET), Problem(len(data), "table", is_regression=True))
    starts = fresh_starts(
        recipe, X.shape[1:], data.n_outputs, derive_seed(seed, "spread"), None, np.zeros(data.n_outputs)
    )
    splits = split_rows(data, recipe.n_networks, recipe.validation_fraction, seed, groups)
    runs = [
        Run(recipe, Part(data, training), Part(data, held_out), start, derive_seed(seed, "spread", member), False)
        for member, (start, (training, held_out)) in enumerate(zip(starts, splits, strict=True))
    ]
    try:
        train(runs, Cores(n_threads))
    except DivergenceError:  # on unscaled inputs
        return None
    networks, logs = [cast(Network, run.network) for run in runs], np.zeros_like(sizes)
    for network, (_, held_out) in zip(networks, splits, strict=True):
        logs[held_out] = np.clip(network.outputs(X[held_out]), -MOST_LOG_SPREAD, MOST_LOG_SPREAD)
    gains = data.loss.row_losses(np.zeros_like(logs), sizes) - data.loss.row_losses(logs, sizes)
    if groups is not None:
        gains = np.bincount(np.unique(groups, return_inverse=True)[1], gains).astype(float)
    if gains.mean() <= 2 * gains.std() / math.sqrt(len(gains)):
        return None
    return _averaged(networks), np.exp(logs)


def _averaged(networks: list[Network]) -> Network:
    """Nets of one hidden layer, side by side as one."""
    first, second = zip(*(network.weights for network in networks), strict=True)
    hidden, last = zip(*(network.biases for network in networks), strict=True)
    weights = [np.hstack(first), np.vstack(second) / len(networks)]
    return Network(weights, [np.concatenate(hidden), np.mean(last, axis=0)], "relu", (0.0, 0.0))


def measure_skew(
    predictions: Doubles, errors: Doubles, at_floor: NDArray[np.bool_], n_independent: int, is_two_sided: bool
) -> Doubles | None:
    """`Calibration.skew`, from errors in standard deviations. All three arrays have the shape (rows, outputs)."""
    if n_independent < _FEWEST_ROWS:
        return None
    n_points = min(max(n_independent // _ROWS_PER_POINT, 1), _MOST_POINTS)
    skew = np.empty((predictions.shape[1], 3, n_points))
    for output, values in enumerate(predictions.T):
        for point, rows in enumerate(np.array_split(np.argsort(values, kind="stable"), n_points)):
            sides = _steepness(errors[rows, output], at_floor[rows, output].mean(), is_two_sided)
            skew[output, :, point] = np.median(values[rows]), *sides
    return skew


def _steepness(errors: Doubles, share_at_floor: float, is_two_sided: bool) -> tuple[float, float]:
    """One over how far the errors reach below zero, and above it."""
    rests_on_floor = share_at_floor > _TAIL  # any bound above it would miss too many, so all the misses go above
    if not is_two_sided:
        below = above = np.quantile(np.abs(errors), 1 - 2 * _TAIL)
    else:
        below, above = -np.quantile(errors, _TAIL), np.quantile(errors, 1 - (2 if rests_on_floor else 1) * _TAIL)
    least = _LEAST_REACH * max(below, above) or 1.0
    return 0.0 if rests_on_floor else 1 / max(below, least), 1 / max(above, least)
