"""`load`."""

from collections.abc import Callable
from typing import Any

from thinned._support.types import PathLike
from thinned.estimators.autoencoder import DenoisingAutoencoder
from thinned.estimators.classifier import DropoutClassifier
from thinned.estimators.regressor import DropoutRegressor
from thinned.model.storage import Stored, read_model

_ESTIMATORS = {cls.__name__: cls for cls in (DropoutClassifier, DropoutRegressor, DenoisingAutoencoder)}


def as_estimator(stored: Stored) -> Any:
    estimator = _ESTIMATORS[stored.estimator]().set_params(**stored.settings)
    estimator.model_ = stored.model
    return estimator


def load(path: PathLike, network: Callable[..., object] | None = None) -> Any:
    """Read the estimator that ``save`` wrote. Loading runs no code from the file, and checks all of it.

    Parameters
    ----------
    path : str or path-like
        The model file.
    network : callable, default=None
        For a model of your own module, the function (input_shape, n_outputs) -> nn.Module that built it.

    Returns
    -------
    DropoutClassifier, DropoutRegressor or DenoisingAutoencoder
        Fitted, and with the settings that it was saved with.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> model = DropoutRegressor((8,), max_iter=1).fit([[0], [1], [2]], [0, 1, 2])
    >>> with TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.thinned")
    ...     load(f"{folder}/model.thinned").hidden_layer_sizes
    (8,)
    """
    return as_estimator(read_model(path, network))
