"""The settings that decide a fit's result, with nothing left to choose."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thinned.nets.convnet import ConvNet
from thinned.settings.declarations import check, is_auto, is_list


def _spread(name: str, value: Any, count: int, each: str) -> tuple[float, ...]:
    if is_list(value) and len(value) != count:
        raise ValueError(f"{name}={value!r} has length {len(value)}: give one number, or {count}, one for each {each}")
    return tuple(map(float, value)) if is_list(value) else (float(value),) * count


@dataclass(frozen=True)
class Recipe:
    """Fields mean what the estimators' parameters of the same names mean.

    A user's own module has no `hidden_layer_sizes`; its `dropout` is one rate for all its dropout layers,
    or empty to leave them as they are.
    """

    hidden_layer_sizes: tuple[int, ...]
    activation: str
    dropout: tuple[float, ...]
    input_dropout: float
    noise: str
    scaling: str
    l2: float
    weight_decay: float
    l1: float
    max_norm: float | None
    solver: str
    learning_rate_init: tuple[float, ...]
    momentum: float
    beta_2: float
    schedule: str
    warmup: float
    batch_size: int
    max_iter: int
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    n_networks: int
    recalibrate: bool
    knots: int
    network: Any
    engine: str
    device: str

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> "Recipe":
        """From a value for every field, in any spelling that the estimators take."""
        given = {field.name: values[field.name] for field in fields(cls)}
        check(**given)
        if open_names := [name for name, value in given.items() if is_auto(value)]:
            raise ValueError(f"a recipe needs values for {', '.join(open_names)}")
        given = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
        sizes = given["hidden_layer_sizes"] = tuple(map(int, np.atleast_1d(given["hidden_layer_sizes"])))
        n_rates = min(np.size(given["dropout"]), 1) if callable(given["network"]) else len(sizes)
        given["dropout"] = _spread("dropout", given["dropout"], n_rates, "hidden layer")
        given["learning_rate_init"] = _spread(
            "learning_rate_init", given["learning_rate_init"], len(sizes) + 1, "layer of weights"
        )
        given["device"] = str(given["device"])
        return cls(**given)

    def __post_init__(self) -> None:
        if self.noise == "gaussian" and self.scaling == "classic":
            raise ValueError("scaling='classic' is not allowed with noise='gaussian', whose mean is 1: use 'inverted'")
        if self.engine == "sparse":
            for name, plain in (("network", None), ("device", "cpu")):
                if (value := getattr(self, name)) != plain:
                    raise ValueError(f"{name}={value!r} is not allowed with engine='sparse': use 'torch' or 'auto'")
            if self.activation == "maxout":
                raise ValueError("activation='maxout' is not allowed with engine='sparse': use 'torch' or 'auto'")
        if isinstance(self.network, ConvNet) and self.hidden_layer_sizes != self.network.hidden_layer_sizes:
            raise ValueError(f"hidden_layer_sizes={self.hidden_layer_sizes} is not allowed with a ConvNet: use `dense`")

    @property
    def rates(self) -> tuple[float, ...]:
        """The dropout rate on the inputs of each layer."""
        return (self.input_dropout, *self.dropout)

    def rate_factors(self, steps: NDArray[np.int64], n_steps: int) -> NDArray[np.float64]:
        """What the learning rates are multiplied by, at those steps of a run of `n_steps`."""
        n_rising = round(self.warmup * n_steps)
        progress = (steps - n_rising) / max(n_steps - n_rising, 1)
        falling = {"constant": 1.0, "linear": 1 - progress, "cosine": (1 + np.cos(np.pi * progress)) / 2}
        return np.where(steps < n_rising, (steps + 1) / max(n_rising, 1), falling[self.schedule])

    def settings(self) -> dict[str, Any]:
        """The fields, as an estimator takes them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_json(self) -> dict[str, Any]:
        """A user's own module is code, so only the fact that there is one is kept."""
        network = asdict(self.network) if isinstance(self.network, ConvNet) else self.network and "module"
        return self.settings() | {"network": network}
