"""Finding and changing the dropout rates of any model."""

import re
from typing import NamedTuple

from torch import nn

from thinned.torch.functional import check_settings
from thinned.torch.layers import Dropout
from thinned.torch.patterns import Patterns, join, select

_DROPOUT_CLASS = re.compile("Drop|StochasticDepth")
# dropout, attention_dropout, dropout_prob, attn_pdrop, drop_rate, ...
_RATE_ATTRIBUTE = re.compile(r"(?:^|_)(?:dropout|p?drop)(?:_(?:p|prob|probability|rate|ratio))?$")


class Rate(NamedTuple):
    """Where a rate is kept."""

    owner: nn.Module
    attribute: str

    @property
    def value(self) -> float:
        return getattr(self.owner, self.attribute)


def find_rates(module: nn.Module) -> dict[str, Rate]:
    """Every rate, by the name of its dropout layer or, if it is a plain number, of that attribute."""
    rates = {}
    for path, owner in module.named_modules(remove_duplicate=False):
        if isinstance(owner, nn.RNNBase) and owner.num_layers == 1:
            continue  # its dropout acts between layers
        for attribute, value in vars(owner).items():
            if not (isinstance(value, float) or type(value) is int) or not 0 <= value <= 1:
                continue
            if attribute == "p" and any(_DROPOUT_CLASS.search(kind.__name__) for kind in type(owner).__mro__):
                rates[path or attribute] = Rate(owner, attribute)
            elif _RATE_ATTRIBUTE.search(attribute):
                rates[join(path, attribute)] = Rate(owner, attribute)
    return rates


def set_dropout(module: nn.Module, p: float, match: Patterns = "*") -> list[str]:
    """Set the dropout rates in `module` to `p`, and return their names.

    This reaches dropout layers and the rates that attention, recurrent and other layers keep as plain
    numbers. `match` is one or more shell-style patterns for the names that `summary` lists, or for
    modules that contain them.
    """
    check_settings(p)
    rates = find_rates(module)
    if not rates:
        raise ValueError(f"module must have a dropout layer or rate, but this {type(module).__name__} has none")
    selected = select("match", match, rates)
    chosen = {name: rate for name, rate in rates.items() if name in selected}
    for owner, _ in chosen.values():  # before any change, so that an error leaves the model as it was
        if isinstance(owner, Dropout):
            check_settings(p, owner.scaling, owner.noise)
    for owner, attribute in chosen.values():
        setattr(owner, attribute, float(p))
    return list(chosen)
