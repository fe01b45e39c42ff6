"""The settings that a search may change, and how far."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial, Trial

from thinned.settings import Recipe, is_auto

_RADII = (None, 1.0, 2.0, 4.0)
_WIDTH_STEP = 64


class Space:
    """Around the default recipe, for whatever the user left open."""

    def __init__(self, base: Recipe, given: Mapping[str, Any], for_blend: bool) -> None:
        rate, sizes = max(base.learning_rate_init), base.hidden_layer_sizes
        ranges = {  # least, greatest, and whether the scale is logarithmic
            "input_dropout": (0.0, 0.5, False),
            "weight_decay": ((base.weight_decay or 1e-3) / 10, max(5 * base.weight_decay, 0.1), True),
            "learning_rate_init": (rate / 5, rate * 3, True),
            "max_iter": (max(base.max_iter / 2, 1), base.max_iter * 4, True),
        }
        if base.l2 and is_auto(given["l2"]):
            ranges["l2"] = (base.l2 / 10, base.l2 * 10, True)
        if sizes:
            ranges["dropout"] = (0.0, 0.6, False)
        if sizes and base.network is None and given["init"] is None:
            ranges["hidden_layer_sizes"] = (sizes[0] / 2, sizes[0] * 3, True)
        if base.ramp_gain:
            del ranges["input_dropout"]
            ranges |= {"ramp_gain": (0.05, 4.0, True), "dropout": (0.0, 0.4, False)}
            ranges["max_iter"] = (max(base.max_iter / 2, 1), base.max_iter * 3, True)
            ranges["hidden_layer_sizes"] = (sizes[0] / 2, sizes[0] * 2, True)
        if for_blend and base.ramp_gain:
            ranges |= {"l1": (1e-7, 5e-4, True), "column_decay": (0.0, 0.7, False), "knots": (3, 56, True)}
        self._ranges = {name: limits for name, limits in ranges.items() if is_auto(given[name])}
        self._base, self._given = base, given
        self._has_radius = given["max_norm"] is None and bool(sizes) and not base.ramp_gain

    def first_points(self) -> list[dict[str, Any]]:
        """The defaults, then the steps from them that most often help."""
        start = {name: float(np.max(getattr(self._base, name))) for name in self._ranges}
        steps: list[dict[str, float]] = [
            {},
            {"max_iter": 3, "weight_decay": 0.4},
            {"max_iter": 2, "weight_decay": 1.5},
            {"hidden_layer_sizes": 2},
        ]
        points = [
            {name: float(np.clip(value * step.get(name, 1), *self._ranges[name][:2])) for name, value in start.items()}
            | ({"max_norm": None} if self._has_radius else {})
            for step in steps
        ]
        return [point for i, point in enumerate(points) if point not in points[:i]]

    def recipe(self, trial: Trial | FrozenTrial) -> Recipe:
        drawn: dict[str, Any] = {
            name: float(f"{trial.suggest_float(name, low, high, log=log):.3g}")
            for name, (low, high, log) in self._ranges.items()
        }
        if self._has_radius:
            drawn["max_norm"] = trial.suggest_categorical("max_norm", _RADII)
        if "hidden_layer_sizes" in drawn:
            width = _WIDTH_STEP * math.ceil(drawn["hidden_layer_sizes"] / _WIDTH_STEP)
            drawn["hidden_layer_sizes"] = (width,) * len(self._base.hidden_layer_sizes)
        for name in drawn.keys() & {"dropout", "learning_rate_init"}:
            if len(set(by_layer := getattr(self._base, name))) > 1:  # the layers keep their proportions
                drawn[name] = tuple(drawn[name] * value / max(by_layer) for value in by_layer)
        if "knots" in drawn:
            drawn["knots"] = round(drawn["knots"])
        if "max_iter" in drawn:
            drawn["max_iter"] = round(drawn["max_iter"])
            if is_auto(self._given["n_iter_no_change"]):  # the loss often falls only with the learning rate
                drawn["n_iter_no_change"] = drawn["max_iter"]
        return self._base.changed(**drawn)
