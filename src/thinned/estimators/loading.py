"""`load`."""

from typing import Any

from thinned._support.types import PathLike
from thinned.estimators.autoencoder import DenoisingAutoencoder
from thinned.estimators.classifier import DropoutClassifier
from thinned.estimators.regressor import DropoutRegressor
from thinned.model.storage import Stored, read_model

_ESTIMATORS = {cls.__name__: cls for cls in (DropoutClassifier, DropoutRegressor, DenoisingAutoencoder)}


def as_estimator(stored: Stored) -> Any:
    estimator = _ESTIMATORS[stored.estimator]().set_params(**stored.settings)
    estimator._model = stored.model
    return estimator


def load(path: PathLike, network: Any = None) -> Any:
    """The fitted estimator that `save` wrote. Loading runs no code from the file, and checks all of it.

    Parameters
    ----------
    path : path
    network : callable, optional
        For a model of your own module, the function (input_shape, n_outputs) -> nn.Module that built it.
    """
    return as_estimator(read_model(path, network))
