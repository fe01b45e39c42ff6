"""A model file: the fitted model, and the estimator that it belongs to."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from thinned._support.files import prefixed, read_container, under, write_container
from thinned._support.types import Arrays, Json, PathLike
from thinned.data import Encoder
from thinned.engines import net_from_arrays
from thinned.model.background import Background
from thinned.model.calibration import Calibration, LaterDates
from thinned.model.features import FeatureEncoder
from thinned.model.held_out import SeenRows
from thinned.model.inputs import ArrayEncoder, InputEncoder, input_shape
from thinned.model.model import HISTORY_COLUMNS, Model
from thinned.model.targets import Classes, Values
from thinned.settings import Recipe, check
from thinned.settings.recipe import completed, network_from_json

_HAS_CLASSES = {"DropoutClassifier": True, "DropoutRegressor": False, "DenoisingAutoencoder": False}
_ENCODERS: dict[str, type[InputEncoder]] = {"table": Encoder, "array": ArrayEncoder, "features": FeatureEncoder}
_NOT_SAVED = {"init": None, "checkpoint": None, "cv": None}


class Stored(NamedTuple):
    estimator: str  # the name of its class
    settings: Json
    model: Model


def write_model(path: PathLike, stored: Stored) -> None:
    model = stored.model
    encoder, encoder_arrays = model.encoder.state()
    settings = stored.settings | _NOT_SAVED | {"device": str(stored.settings["device"])}
    content = {
        "recipe": model.recipe.to_json(),
        "other_recipes": [recipe.to_json() for recipe in model.recipes[1:]],
        "shares": model.shares,
        "encoder": {"kind": "table" if isinstance(model.encoder, Encoder) else "array", **encoder},
        "targets": model.targets.to_json(),
        "best_epochs": model.best_epochs,
        "seed": model.seed,
        "estimator": stored.estimator,
        "settings": {name: _setting_to_json(value) for name, value in settings.items()},
    }
    arrays = (
        {"history": model.history}
        | prefixed("encoder", encoder_arrays)
        | prefixed("calibration", model.calibration.arrays())
    )
    if model.later:
        content["later"] = {"feature": model.later.feature, "last": model.later.last}
        arrays |= prefixed("later", model.later.calibration.arrays())
    if model.background:
        arrays |= prefixed("background", model.background.arrays())
    if model.seen and stored.settings["warm_start"]:
        arrays |= prefixed("seen", model.seen._asdict())
    for member, (network, state) in enumerate(zip(model.networks, model.states, strict=True)):
        arrays |= prefixed(f"network.{member}", network.arrays()) | prefixed(f"optimizer.{member}", state or {})
    write_container(path, "model", content, arrays)


def read_model(path: PathLike, network: Callable[..., object] | None = None) -> Stored:
    """`network` is the user's own, if the model was built from one."""
    content, arrays = read_container(path, "model")
    try:
        needs_network = content["recipe"]["network"] == "module"
        if needs_network == (network is not None):
            model = _model_from(content, arrays, network)
            settings = {name: _setting_from_json(value) for name, value in content["settings"].items()}
            settings |= _NOT_SAVED | {"network": getattr(model.encoder, "described", model.recipe.network)}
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


def _model_from(content: Json, arrays: Arrays, network: Callable[..., object] | None) -> Model:
    def recipe_from(stored: Json) -> Recipe:
        described = stored["network"]
        return Recipe.build(completed(stored) | {"network": network or (described and network_from_json(described))})

    encoder = _ENCODERS[content["encoder"]["kind"]].from_state(content["encoder"], under("encoder", arrays))
    targets = (Classes if "classes" in content["targets"] else Values).from_json(content["targets"])
    best_epochs = list(map(int, content["best_epochs"]))
    members = range(len(best_epochs))
    recipes = [recipe_from(stored) for stored in (content["recipe"], *content.get("other_recipes", ()))]
    shares, n_each = tuple(map(float, content.get("shares", [1]))), len(members) // len(recipes)
    if (
        len(members) % len(recipes)
        or len(shares) != len(recipes)
        or not (min(shares) > 0 and np.isclose(sum(shares), 1))
    ):
        raise ValueError("the recipes' shares do not match the networks, or do not add up to 1")
    networks = [
        net_from_arrays(recipes[i // n_each], input_shape(encoder), targets.n_outputs, under(f"network.{i}", arrays))
        for i in members
    ]
    states = [under(f"optimizer.{i}", arrays) or None for i in members]
    counters = [state[name] for state in states if state for name in ("seed", "step")]
    if not all(each.dtype == np.uint64 and each.shape == () and each < 2**63 for each in counters):
        raise ValueError("the optimiser's seed or step is invalid")
    history = arrays["history"]
    if not networks or history.shape[1:] != (len(HISTORY_COLUMNS),) or not np.isfinite(history[:, :2]).all():
        raise ValueError("the networks or their history are missing")
    n_inputs, has_classes = input_shape(encoder)[0], isinstance(targets, Classes)
    layout = n_inputs, len(targets.classes) if isinstance(targets, Classes) else targets.n_outputs, has_classes
    calibration, later, seen = Calibration.from_arrays(under("calibration", arrays), *layout), None, None
    if dated := content.get("later"):
        if dated["feature"] not in range(n_inputs):
            raise ValueError("the date for later rows is not among the inputs")
        later = LaterDates(
            int(dated["feature"]), float(dated["last"]), Calibration.from_arrays(under("later", arrays), *layout)
        )
    if remembered := under("seen", arrays):
        seen = SeenRows(**remembered)
        if seen.has_trained.shape != (n_each, *seen.hashes.shape):
            raise ValueError("the rows that were seen do not match the networks")
    made_up = under("background", arrays)
    background = Background.from_arrays(made_up, n_inputs) if made_up else None
    return Model(
        recipes,
        encoder,
        targets,
        networks,
        history,
        best_epochs,
        states,
        int(content["seed"]),
        calibration,
        later,
        seen=seen,
        background=background,
        shares=shares,
    )


def _setting_to_json(value: object) -> object:
    if isinstance(value, Mapping):
        return {"items": [[_setting_to_json(key), _setting_to_json(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | np.ndarray):
        return [_setting_to_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else None


def _setting_from_json(stored: object) -> object:
    if isinstance(stored, dict):
        return dict(stored["items"])
    return tuple(stored) if isinstance(stored, list) else stored
