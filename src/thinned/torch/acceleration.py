"""Swapping a model's layers for ours, and back."""

from torch import nn

from thinned.torch.conv import Conv2d, is_covered
from thinned.torch.layers import Dropout
from thinned.torch.linear import Linear
from thinned.torch.sequential import Sequential

_OURS: dict[type[nn.Module], type[nn.Module]] = {
    nn.Dropout: Dropout,
    nn.Linear: Linear,
    nn.Conv2d: Conv2d,
    nn.Sequential: Sequential,
}


def accelerate[AnyModule: nn.Module](module: AnyModule) -> AnyModule:
    """Make a model's training on the CPU skip the zeros that ReLU, pooling and dropout leave, in place.

    Each ``Dropout``, ``Linear``, ``Conv2d`` and ``Sequential`` of `torch.nn` becomes our subclass of it. It stays the
    same object, with its parameters, mode and hooks. Other subclasses are left as they are.

    Parameters
    ----------
    module : torch.nn.Module
        The model to change.

    Returns
    -------
    torch.nn.Module
        `module` itself.

    Examples
    --------
    >>> from torch import nn
    >>> from thinned.torch import Dropout, Linear, accelerate
    >>> model = accelerate(nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2)))
    >>> type(model[0]) is Linear and type(model[1]) is Dropout
    True
    """
    for layer in module.modules():
        if type(layer) in _OURS and _can_gain(layer):
            layer.__class__ = _OURS[type(layer)]
    return module


def revert[AnyModule: nn.Module](module: AnyModule) -> AnyModule:
    """Undo `accelerate`, in place, for tools that go by a layer's exact class: quantisation, or TorchScript.

    A `Dropout` with settings that PyTorch's lacks stays as it is.

    Parameters
    ----------
    module : torch.nn.Module
        The model to change.

    Returns
    -------
    torch.nn.Module
        `module` itself.

    Examples
    --------
    >>> from torch import nn
    >>> from thinned.torch import accelerate, revert
    >>> type(revert(accelerate(nn.Linear(4, 8)))) is nn.Linear
    True
    """
    theirs = {ours: original for original, ours in _OURS.items()}
    for layer in module.modules():
        is_special = isinstance(layer, Dropout) and (layer.scaling, layer.shared_axes) != ("inverted", ())
        if type(layer) in theirs and not is_special:
            layer.__class__ = theirs[type(layer)]
    return module


def _can_gain(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Sequential):
        return any(type(inner) in (nn.ReLU, nn.MaxPool2d) for inner in layer.modules())
    return not isinstance(layer, nn.Conv2d) or is_covered(layer)
