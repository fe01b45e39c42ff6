"""Undo two biases of a regularised classifier: timid outputs, and too much trust in how common each class is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.optimize import minimize

from thinned.nets.losses import ClassLoss
from thinned.nets.network import Net, Network
from thinned.training.run import Run

_MOST_ROWS = 2000  # of each network
_CAUTION = 5.0  # pulls towards no change, which matters when few rows are held out


def recalibrated(runs: Sequence[Run]) -> list[Net]:
    """The networks with outputs `gain × z - share × log prior`. Those two numbers minimise the held-out loss."""
    data, networks = runs[0].training.data, [cast(Network, run.network) for run in runs]
    prior = cast(ClassLoss, data.loss).prior_outputs(data.targets, data.weights, data.n_outputs)

    parts = []
    for network, (held_out, rows) in zip(networks, (run.validation for run in runs), strict=True):
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        parts.append((network.outputs(held_out.X[rows]), held_out.targets[rows], held_out.weights[rows]))
    outputs, targets, weights = map(np.concatenate, zip(*parts, strict=True))

    def cost(point: np.ndarray) -> float:
        losses = data.loss.row_losses(point[0] * outputs - point[1] * prior, targets)
        return float((losses * weights).sum() + _CAUTION * ((point[0] - 1) ** 2 + point[1] ** 2))

    gain, share = minimize(cost, [1.0, 0.1], method="Nelder-Mead", options={"xatol": 0.01, "fatol": 0.01}).x
    return [
        replace(
            network,
            weights=[*network.weights[:-1], network.weights[-1] * np.float32(gain)],
            biases=[*network.biases[:-1], (gain * network.biases[-1] - share * prior).astype(np.float32)],
        )
        for network in networks
    ]
