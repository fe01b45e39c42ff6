"""Measurements inside a net: how sparse its units are, how large their weights, how much they lean on each other."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thinned._support.types import Inputs, Matrix, Outputs
from thinned.engines import net_from_arrays
from thinned.estimators import SupervisedEstimator
from thinned.estimators.base import NetworkEstimator
from thinned.model import Model
from thinned.nets.convnet import ConvNet
from thinned.report.metrics import Evaluation, evaluate

_MOST_ROWS, _MOST_IMAGES = 2000, 256
_N_THINNED = 10


class HiddenLayer(NamedTuple):
    activations: np.ndarray  # (rows, units)
    norms: np.ndarray  # of each unit's incoming weights


def sample_rows(X: Matrix) -> np.ndarray:
    count = min(X.shape[0], _MOST_ROWS if len(X.shape) == 2 else _MOST_IMAGES)
    return np.sort(np.random.default_rng(0).permutation(X.shape[0])[:count])


def hidden_layers(model: Model, encoded: Matrix) -> list[HiddenLayer]:
    """Of its first network."""
    if not isinstance(model.recipe.network, ConvNet | None):
        return []  # another's module need not be a chain of layers
    network: Any = model.networks[0]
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


def layer_statistics(model: NetworkEstimator, X: Inputs) -> pd.DataFrame:
    """Describe the hidden layers of a model's first network, with dropout off.

    Parameters
    ----------
    model : DropoutClassifier, DropoutRegressor or DenoisingAutoencoder
        It must be fitted.
    X : like the X of ``fit``
        Up to 2,000 of these rows are used.

    Returns
    -------
    DataFrame with a row for each hidden layer
        ``units``; ``zero_share`` of the values; ``dead_share`` of the units, whose value is the same for every row;
        ``mean_activation``; and the ``mean_norm`` and ``largest_norm`` of the units' incoming weights.

    Examples
    --------
    >>> from thinned import DropoutRegressor
    >>> X, y = [[0], [1], [2]], [0, 1, 2]
    >>> layer_statistics(DropoutRegressor((8, 4), max_iter=1).fit(X, y), X).units.tolist()
    [8, 4]
    """
    return describe_layers(hidden_layers(model.model_, model.encoder_.transform(X)))


def co_adaptation(model: SupervisedEstimator, X: Inputs, y: Outputs) -> float:
    """Measure how much hidden units rely on particular others.

    Parameters
    ----------
    model : DropoutClassifier or DropoutRegressor
        It must be fitted.
    X : like the X of ``fit``
        Up to 2,000 of these rows are used.
    y : array-like of shape (rows,) or (rows, outputs)
        Their labels or values.

    Returns
    -------
    float
        The rise in loss when a random half of the hidden units is removed and the others are doubled, as a share of
        a constant predictor's loss, averaged over ten halves. Near 0, any half of the net does the job of the whole.
        NaN for a linear model, your own module or a pretrained net that learns.

    Examples
    --------
    >>> from thinned import DropoutRegressor
    >>> X, y = [[0], [1], [2]], [0, 1, 2]
    >>> co_adaptation(DropoutRegressor((), max_iter=1).fit(X, y), X, y)
    nan
    """
    return reliance(*evaluate(model, X, y))


def reliance(evaluation: Evaluation, X: Matrix) -> float:
    model = evaluation.model.only(0)
    n_hidden = len(model.recipe.hidden_layer_sizes)
    if not n_hidden or not isinstance(model.recipe.network, ConvNet | None) or not evaluation.constant_loss:
        return math.nan
    halved = model.recipe.changed(input_dropout=0.0, dropout=(0.5,) * n_hidden, noise="bernoulli")
    network = net_from_arrays(halved, X.shape[1:], model.targets.n_outputs, model.networks[0].arrays())
    model = model.with_networks([network], [halved])
    rows = sample_rows(X)
    part, X = evaluation.take(rows), X[rows]
    thinned = np.mean([part.row_losses(sample).mean() for sample in model.samples(X, _N_THINNED, 0, part.n_jobs)])
    return float((thinned - part.row_losses(model.predict(X, part.n_jobs)).mean()) / evaluation.constant_loss)
