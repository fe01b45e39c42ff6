"""A model file: the fitted model, and the estimator that it belongs to."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from thinned._support.files import read_container, write_container
from thinned._support.types import PathLike
from thinned.model.fitted import Model
from thinned.model.targets import Classes
from thinned.settings import check

_HAS_CLASSES = {"DropoutClassifier": True, "DropoutRegressor": False, "DenoisingAutoencoder": False}
_NOT_SAVED = {"init": None, "checkpoint": None}


class Stored(NamedTuple):
    estimator: str  # the name of its class
    settings: dict[str, Any]
    model: Model


def _plain(value: Any) -> Any:
    """A setting as JSON holds it."""
    if isinstance(value, Mapping):
        return {"items": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else None


def _setting(stored: Any) -> Any:
    if isinstance(stored, dict):
        return dict(stored["items"])
    return tuple(stored) if isinstance(stored, list) else stored


def write_model(path: PathLike, stored: Stored) -> None:
    content, arrays = stored.model.state()
    settings = stored.settings | _NOT_SAVED | {"device": str(stored.settings["device"])}
    content |= {"estimator": stored.estimator, "settings": {name: _plain(value) for name, value in settings.items()}}
    write_container(path, "model", content, arrays)


def read_model(path: PathLike, network: Any = None) -> Stored:
    content, arrays = read_container(path, "model")
    try:
        needs_network = content["recipe"]["network"] == "module"
        if needs_network == (network is not None):
            model = Model.from_state(content, arrays, network)
            settings = {name: _setting(value) for name, value in content["settings"].items()}
            settings |= _NOT_SAVED | {"network": model.recipe.network}
            check(**settings)
            if _HAS_CLASSES[content["estimator"]] != isinstance(model.targets, Classes):
                raise ValueError("the targets do not suit the estimator")
            return Stored(content["estimator"], settings, model)
    except KeyError as error:
        raise ValueError(f"{path} is not a valid model: it lacks {error}") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid model: {error}") from None
    if needs_network:
        raise ValueError(f"{path} holds the weights of your own module: pass the function that builds it, as network=")
    raise ValueError(f"network= is not allowed: {path} describes its own net")
