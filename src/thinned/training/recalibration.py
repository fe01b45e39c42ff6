"""Undo the biases that regularisation leaves in a net's outputs.

A classifier's are timid, and trust too much in how common each class is. A regressor's quantiles lie too far out, since
they are learnt amid dropout's noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import minimize

from thinned._support.types import Doubles
from thinned.nets.losses import ClassLoss
from thinned.nets.network import Net, Network
from thinned.training.run import Run

_MOST_ROWS = 2000  # of each network
_CAUTION = 5.0  # pulls towards no change, which matters when few rows are held out


class Adjustment(NamedTuple):
    """Outputs become gain × z + shift."""

    gain: float
    shift: Doubles

    def applied_to(self, net: Net) -> Network:
        network = cast(Network, net)
        return replace(
            network,
            weights=[*network.weights[:-1], network.weights[-1] * np.float32(self.gain)],
            biases=[*network.biases[:-1], (self.gain * network.biases[-1] + self.shift).astype(np.float32)],
        )


def recalibrate(runs: Sequence[Run], by: Sequence[Run] = ()) -> None:
    """Adjust the networks of one recipe, once, if it asks for that: by their held-out rows, or as those `by` were."""
    validated = (by or runs)[0]
    if validated.recipe.recalibrate and not runs[0].adjustment:
        adjustment = validated.adjustment or fit_adjustment(runs).applied_to
        for run in runs:
            run.network, run.adjustment = adjustment(cast(Net, run.network)), adjustment


def fit_adjustment(runs: Sequence[Run]) -> Adjustment:
    """Two numbers that minimise the held-out loss. A classifier's shift is a share of -log prior."""
    data = runs[0].training.data
    direction, start = np.ones(data.n_outputs), [1.0, 0.1]
    if isinstance(data.loss, ClassLoss):
        direction = -data.loss.prior_outputs(data.targets, data.weights, data.n_outputs)

    parts = []
    for run in runs:
        held_out, rows = run.validation
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        parts.append((cast(Net, run.network).outputs(held_out.X[rows]), held_out.targets[rows], held_out.weights[rows]))
    outputs, targets, weights = map(np.concatenate, zip(*parts, strict=True))

    def cost(point: np.ndarray) -> float:
        losses = data.loss.row_losses(point[0] * outputs + point[1] * direction, targets)
        return float((losses * weights).sum() + _CAUTION * ((point[0] - 1) ** 2 + point[1] ** 2))

    gain, share = minimize(cost, start, method="Nelder-Mead", options={"xatol": 0.01, "fatol": 0.01}).x
    return Adjustment(gain, share * direction)
