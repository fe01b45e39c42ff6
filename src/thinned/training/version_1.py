"""Going on with a fit that a release of format version 1 began: under its own recipes, of which the better one won."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from thinned._support.files import read_container
from thinned._support.types import Json, PathLike
from thinned.settings import Recipe, is_auto
from thinned.settings.recipe import completed
from thinned.training.run import Run

_FOR_EACH_LAYER = ("hidden_layer_sizes", "dropout", "learning_rate_init")


def stored_settings(path: PathLike) -> Json | None:
    """The checkpoint's, if there is one and it is of that version."""
    try:
        content = read_container(path, "checkpoint")[0]
    except OSError, ValueError:  # `Checkpoint` reports what is wrong with it
        return None
    return content.get("settings", {}) if content.get("rules", 1) == 1 else None


def stored_recipes(stored: Json, settings: dict[str, Any]) -> list[Recipe]:
    """With the stored value for whatever is "auto". Where two recipes differed, both values were stored."""
    open_values = {name: value for name, value in completed(stored).items() if is_auto(settings.get(name))}
    pairs = {name: value for name, value in open_values.items() if _is_pair(name, value)}
    return [
        Recipe.build(settings | open_values | {name: pair[i] for name, pair in pairs.items()})
        for i in range(2 if pairs else 1)
    ]


def winner(contenders: Sequence[list[Run]], train: Callable[[list[Run]], None]) -> list[Run]:
    """Each recipe trains its first network, and the better one the rest. The first recipe has a head start."""
    train([runs[0] for runs in contenders])
    first = contenders[0]
    head_start = 1 + 2.5 / math.sqrt(max(len(first[0].validation.rows), 1))
    train(best := min(contenders, key=lambda runs: runs[0].best_loss / (head_start if runs is first else 1)))
    return best


def _is_pair(name: str, value: object) -> bool:
    return isinstance(value, list) and (name not in _FOR_EACH_LAYER or any(isinstance(each, list) for each in value))
