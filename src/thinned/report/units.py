"""Measurements inside a net: how sparse its units are, how large their weights, how much they lean on each other."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thinned._support.types import Matrix
from thinned.estimators.supervised import SupervisedEstimator
from thinned.nets.network import Network
from thinned.report.metrics import Evaluation, evaluate

_MOST_ROWS, _MOST_IMAGES = 2000, 256
_N_THINNED = 10


class HiddenLayer(NamedTuple):
    activations: np.ndarray  # (rows, units)
    norms: np.ndarray  # of each unit's incoming weights


def sample_rows(X: Matrix) -> np.ndarray:
    count = min(X.shape[0], _MOST_ROWS if len(X.shape) == 2 else _MOST_IMAGES)
    return np.sort(np.random.default_rng(0).permutation(X.shape[0])[:count])


def hidden_layers(network: Any, encoded: Matrix) -> list[HiddenLayer]:
    if callable(getattr(getattr(network, "recipe", None), "network", None)):
        return []  # a user's module need not be a chain of layers
    bare, sample, layers = replace(network, encode=None), encoded[sample_rows(encoded)], []
    for i, weights in enumerate(network.weights[:-1]):
        by_unit = weights.T if weights.ndim == 2 else weights.reshape(len(weights), -1)
        layers.append(HiddenLayer(bare.activations(sample, i), np.linalg.norm(by_unit, axis=1)))
    return layers


def describe_layers(layers: list[HiddenLayer]) -> pd.DataFrame:
    rows = [
        (
            len(norms),
            np.mean(values == 0),
            np.mean(np.ptp(values, axis=0) < 1e-6),
            values.mean(),
            norms.mean(),
            norms.max(),
        )
        for values, norms in layers
    ]
    columns = ["units", "zero_share", "dead_share", "mean_activation", "mean_norm", "largest_norm"]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="layer"), columns)


def layer_statistics(model: Any, X: Any) -> pd.DataFrame:
    """A row for each hidden layer of the model's first network, on up to 2,000 rows with dropout off.

    A unit is dead if its value is the same for every row.
    """
    return describe_layers(hidden_layers(model.networks_[0], model.encoder_.transform(X)))


def co_adaptation(model: SupervisedEstimator, X: Any, y: Any) -> float:
    """How much hidden units rely on particular others: the rise in loss when a random half of them is removed.

    It is given as a share of a constant predictor's loss, and averaged over ten halves, with the survivors doubled.
    Near 0, any half of the net does the job of the whole. NaN for a linear model or your own module.
    """
    return reliance(evaluate(model, X, y))


def reliance(evaluation: Evaluation) -> float:
    network: Any = evaluation.ensemble.networks[0]
    n_hidden = len(network.sizes[1:-1] if isinstance(network, Network) else network.recipe.hidden_layer_sizes)
    if not n_hidden or not evaluation.constant_loss:
        return math.nan
    if isinstance(network, Network):
        halved = replace(network, rates=(0.0, *[0.5] * n_hidden), noise="bernoulli")
    else:
        recipe = replace(network.recipe, input_dropout=0.0, dropout=(0.5,) * n_hidden, noise="bernoulli")
        halved = replace(network, recipe=recipe)
    rows = sample_rows(evaluation.X)
    part, ensemble = evaluation._replace(truth=evaluation.truth[rows]), evaluation.ensemble._replace(networks=[halved])
    X = evaluation.X[rows]
    thinned = np.mean([part.row_losses(sample).mean() for sample in ensemble.samples(X, _N_THINNED, seed=0)])
    return float((thinned - part.row_losses(ensemble.mean(X)).mean()) / evaluation.constant_loss)
