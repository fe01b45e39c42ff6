"""Adding dropout to a model that has none."""

from typing import Any

from torch import nn
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

from thinned.torch.functional import check_settings
from thinned.torch.layers import Dropout
from thinned.torch.patterns import Patterns, join, select

_NAME = "input_dropout"


def add_dropout(module: nn.Module, p: float = 0.2, match: Patterns | None = None) -> list[str]:
    """Put dropout in front of a model's linear layers, in place. Its ``state_dict`` stays as it is.

    Each of those layers gets a `Dropout` as its child ``input_dropout``, and a hook that calls it.

    Parameters
    ----------
    module : torch.nn.Module
        The model to change.
    p : float, default=0.2
        The probability of dropping an input of such a layer, from 0 to 1.
    match : str or iterable of str, default=None
        Shell-style patterns for linear or convolutional layers, or for modules that contain them. None takes every
        linear layer, except one that reads the model's own input.

    Returns
    -------
    list of str
        The names of the new rates, which `set_dropout` takes.

    Raises
    ------
    ValueError
        If there is no such layer, or one has had dropout added before. Nothing is changed then.

    Examples
    --------
    >>> from torch import nn
    >>> from thinned.torch import add_dropout
    >>> add_dropout(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)), 0.5)
    ['2.input_dropout']
    """
    check_settings(p)
    layers = {
        name: layer
        for name, layer in module.named_modules()
        # Attention uses the weights of its last layer without calling it.
        if isinstance(layer, nn.Linear | _ConvNd) and not isinstance(layer, NonDynamicallyQuantizableLinear)
    }
    if match is None:
        linear = {name: layer for name, layer in layers.items() if isinstance(layer, nn.Linear)}
        names = set(linear) - {_first_layer(module, linear)}
    else:
        names = select("match", match, layers)
    if not names:
        raise ValueError(f"this {type(module).__name__} has no linear layer above its first: name layers in match")
    if taken := [name for name in names if hasattr(layers[name], _NAME)]:
        raise ValueError(f"{join(min(taken), _NAME)} exists already: change its rate with set_dropout")
    for name in names:
        layers[name].add_module(_NAME, Dropout(p).train(layers[name].training))
        layers[name].register_forward_pre_hook(_drop_input, with_kwargs=True)
    return [join(name, _NAME) for name in layers if name in names]


def _first_layer(module: nn.Module, linear: dict[str, nn.Linear]) -> str | None:
    """The linear layer that reads the input, if one does. Sizes tell more than the order of declaration."""
    if any(isinstance(layer, _ConvNd | nn.Embedding | nn.EmbeddingBag | nn.RNNBase) for layer in module.modules()):
        return None
    for name, layer in linear.items():
        if all(other is layer or other.out_features != layer.in_features for other in linear.values()):
            return name
    return next(iter(linear), None)


def _drop_input(layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    dropout = layer.get_submodule(_NAME)
    if args:
        return (dropout(args[0]), *args[1:]), kwargs
    return args, kwargs | {"input": dropout(kwargs["input"])}
