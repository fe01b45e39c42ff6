"""The settings to try for a net that overfits or underfits."""

import numpy as np

from thinned.estimators import SupervisedEstimator
from thinned.nets.convnet import ConvNet
from thinned.settings import Recipe


def restrain(recipe: Recipe, is_regressor: bool) -> dict[str, object]:
    """A regressor gets less noise, which would blur its predictions."""
    settings: dict[str, object] = {}
    if recipe.dropout:
        higher = max(recipe.dropout) + 0.1 if is_regressor else max(max(recipe.dropout) + 0.15, 0.3)
        settings["dropout"] = round(min(higher, 0.8), 2)
    if isinstance(recipe.network, ConvNet) and recipe.network.batch_norm and any(recipe.dropout):
        settings["dropout"] = tuple(rate and settings["dropout"] for rate in recipe.dropout)  # none below the norms
    if isinstance(recipe.network, ConvNet) and not (recipe.augment or is_regressor):
        settings["augment"] = "shift"
    if not (is_regressor and recipe.dropout):
        settings["input_dropout"] = round(min(recipe.input_dropout + 0.1, 0.6), 2)
    settings["l2"] = float(f"{max(3 * recipe.l2, 3e-4):.2g}")
    if not recipe.early_stopping:
        settings["early_stopping"] = True
    if recipe.n_networks == 1 and recipe.engine == "sparse":
        settings["n_networks"] = 5  # folds also win back the rows that early stopping holds out
    return settings


def release(model: SupervisedEstimator) -> dict[str, object]:
    """Hand back to the defaults whatever was set to hold the net back."""
    recipe, given = model.recipe_, model.get_params(deep=False)
    settings: dict[str, object] = {}
    if recipe.network is None and min(recipe.hidden_layer_sizes, default=0) < 128:
        settings["hidden_layer_sizes"] = (256, 256)
    if max(recipe.dropout, default=0) > 0.1 or (np.size(given["dropout"]) != 1 and settings):
        settings["dropout"] = min(round(max(recipe.dropout, default=0) / 2, 2), 0.2)
    if recipe.input_dropout:
        settings["input_dropout"] = 0.0
    settings |= {name: 0.0 for name in ("l1", "l2") if getattr(recipe, name)}
    if recipe.max_norm:
        settings["max_norm"] = None
    if recipe.activation == "identity":
        settings["activation"] = "relu"
    settings |= {
        name: "auto"
        for name in ("weight_decay", "learning_rate_init")
        if np.any(given[name] != "auto") and np.any(given[name])
    }
    return settings | {"max_iter": max(3 * recipe.max_iter, 40) if recipe.network is None else 2 * recipe.max_iter}
