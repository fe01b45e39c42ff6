"""Which parameters are weights, and so take penalties, and which of their entries feed one unit."""

import math
import re
from numbers import Real
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd
from torch.nn.parameter import is_lazy

from thinned.torch.patterns import Patterns, is_matched, join, select

_LAYERS_WITH_UNITS = (nn.Linear, nn.Bilinear, _ConvNd, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention)
_NORM_CLASS = re.compile(r"Norm(ali[sz]ation)?(\d[dD])?$")
WEIGHT_ROLES = ("weight", "embedding")
ParamGroup = dict[str, Any]  # as optimisers hold them


class Entry(NamedTuple):
    """One parameter. A tied parameter has several names."""

    names: list[str]
    tensor: nn.Parameter
    role: str  # one of WEIGHT_ROLES, or the reason why it is spared
    layer: nn.Module | None  # the layer whose units it feeds, if we know how that layer is laid out


def classify(module: nn.Module, exclude: Patterns = ()) -> list[Entry]:
    """Each parameter of `module` once. A tied one is spared if any of its uses is."""
    uses = {
        join(path, name): (owner, name, tensor)
        for path, owner in module.named_modules(remove_duplicate=False)
        for name, tensor in owner.named_parameters(recurse=False, remove_duplicate=False)
    }
    excluded = select("exclude", exclude, uses)
    declared = getattr(module, "no_weight_decay", None)  # timm's convention
    for pattern in declared() if callable(declared) else ():
        excluded |= {path for path in uses if is_matched(path, pattern)}
    entries: dict[Tensor, Entry] = {}
    for path, (owner, name, tensor) in uses.items():
        role = "excluded" if path in excluded else _role(owner, name, tensor)
        layer = owner if _has_units(owner) and "weight" in name else None
        if earlier := entries.get(tensor):
            role = earlier.role if role in WEIGHT_ROLES else role
            layer = layer if earlier.layer is None else earlier.layer
        entries[tensor] = Entry([*(earlier.names if earlier else ()), path], tensor, role, layer)
    return list(entries.values())


def is_normalization(module: nn.Module) -> bool:
    return any(_NORM_CLASS.search(kind.__name__) for kind in type(module).__mro__)


def _role(owner: nn.Module, name: str, tensor: Tensor) -> str:
    if is_normalization(owner) and not _has_units(owner):
        return "normalisation"
    if "bias" in name:
        return "bias"
    if isinstance(owner, (nn.Embedding, nn.EmbeddingBag)):
        return "embedding"
    if _has_units(owner) and (is_lazy(tensor) or tensor.ndim > 1):  # even (1, C), that of a Linear with one output
        return "weight"
    # Home-made gains are often shaped (1, C, 1, 1).
    return "weight" if sum(size > 1 for size in tensor.shape) > 1 else "scale or shift"


def _has_units(layer: nn.Module) -> bool:
    return isinstance(layer, _LAYERS_WITH_UNITS) or _is_transposed_linear(layer)


def _is_transposed_linear(layer: nn.Module) -> bool:
    """Hugging Face's Conv1D, as in GPT-2: a linear layer whose weight is (inputs, outputs)."""
    return type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")


def by_unit(layer: nn.Module, weight: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """A view of `weight`, and the axes of that view which run over one unit's incoming weights."""
    if isinstance(layer, _ConvNd) and layer.transposed:  # (groups × inputs, outputs, *kernel)
        return weight.unflatten(0, (layer.groups, -1)), (1, *range(3, weight.ndim + 1))
    return weight, (0,) if _is_transposed_linear(layer) else tuple(range(1, weight.ndim))


def check_strength(argument: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 <= value < math.inf):
        raise ValueError(f"{argument} must be a finite number, 0 or above, got {value!r}")


def param_groups(module: nn.Module, weight_decay: float = 0.01, *, exclude: Patterns = ()) -> list[ParamGroup]:
    """Two groups for an optimiser: the weights, with `weight_decay`, and everything else, with none.

    Parameters
    ----------
    module : torch.nn.Module
        The model. `summary` shows which of its parameters count as weights.
    weight_decay : float, default=0.01
        The decay of the first group.
    exclude : str or iterable of str, default=()
        Shell-style patterns for parameters or modules that join the biases and normalisation in the second group.

    Returns
    -------
    list of two dicts
        Each has "params" and "weight_decay". A trainable parameter is in exactly one, and a frozen one in neither.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import param_groups
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.LayerNorm(8))
    >>> optimizer = torch.optim.AdamW(param_groups(model, weight_decay=0.1))
    >>> [(len(group["params"]), group["weight_decay"]) for group in optimizer.param_groups]
    [(1, 0.1), (3, 0.0)]
    """
    check_strength("weight_decay", weight_decay)
    entries = [entry for entry in classify(module, exclude) if entry.tensor.requires_grad]
    return [
        {"params": [entry.tensor for entry in entries if entry.role in WEIGHT_ROLES], "weight_decay": weight_decay},
        {"params": [entry.tensor for entry in entries if entry.role not in WEIGHT_ROLES], "weight_decay": 0.0},
    ]
