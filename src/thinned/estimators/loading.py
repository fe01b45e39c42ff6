"""Reading a model file."""

from typing import Any

from thinned.estimators.autoencoder import DenoisingAutoencoder
from thinned.estimators.classifier import DropoutClassifier
from thinned.estimators.regressor import DropoutRegressor
from thinned.files import PathLike, read_container
from thinned.model.fitted import Model
from thinned.model.targets import Classes
from thinned.recipe import check

_ESTIMATORS = {cls.__name__: cls for cls in (DropoutClassifier, DropoutRegressor, DenoisingAutoencoder)}


def _setting(stored: Any) -> Any:
    if isinstance(stored, dict):
        return dict(stored["items"])
    return tuple(stored) if isinstance(stored, list) else stored


def load(path: PathLike, network: Any = None) -> Any:
    """The fitted estimator that `save` wrote. Loading runs no code from the file, and checks all of it.

    Parameters
    ----------
    path : path
    network : callable, optional
        For a model of your own module, the function (input_shape, n_outputs) -> nn.Module that built it.
    """
    content, arrays = read_container(path, "model")
    try:
        needs_network = content["recipe"]["network"] == "module"
        if needs_network == (network is not None):
            model = Model.from_state(content, arrays, network)
            settings = {name: _setting(value) for name, value in content["settings"].items()}
            settings |= {"network": model.recipe.network, "init": None, "checkpoint": None}
            check(**settings)
            estimator = _ESTIMATORS[content["estimator"]](**settings)
            if isinstance(estimator, DropoutClassifier) != isinstance(model.targets, Classes):
                raise ValueError("the targets do not suit the estimator")
            estimator._model = model
            return estimator
    except KeyError as error:
        raise ValueError(f"{path} is not a valid model: it lacks {error}") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid model: {error}") from None
    if needs_network:
        raise ValueError(f"{path} holds the weights of your own module: pass the function that builds it, as network=")
    raise ValueError(f"network= is not allowed: {path} describes its own net")
