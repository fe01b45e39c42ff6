"""Finding where a model keeps its dropout rates."""

import re
from typing import NamedTuple

from torch import nn

from thinned.torch.patterns import join

_DROPOUT_CLASS = re.compile("Drop|StochasticDepth")
_STOCHASTIC_DEPTH = re.compile("drop_?(path|connect)|(path|layer)_?drop(?!out)|stochastic_?depth", re.IGNORECASE)
# dropout, attention_dropout, dropout_prob, attn_pdrop, drop_rate, ...
RATE_ATTRIBUTE = re.compile(r"(?:^|_)(?:dropout|p?drop)(?:_(?:p|prob|probability|rate|ratio))?$")


class Rate(NamedTuple):
    """Where a rate is kept."""

    owner: nn.Module
    attribute: str
    is_stochastic_depth: bool  # it drops whole blocks, at rates that usually rise with depth

    @property
    def value(self) -> float:
        return getattr(self.owner, self.attribute)


def is_probability(value: object) -> bool:
    return isinstance(value, float | int) and not isinstance(value, bool) and 0 <= value <= 1


def find_rates(module: nn.Module) -> dict[str, Rate]:
    """Every rate, by the name of its dropout layer or, if it is a plain number, of that attribute."""
    rates = {}
    for path, owner in module.named_modules(remove_duplicate=False):
        if isinstance(owner, nn.RNNBase) and owner.num_layers == 1:
            continue  # its dropout acts between layers
        for attribute, value in vars(owner).items():
            if not is_probability(value):
                continue
            classes = " ".join(kind.__name__ for kind in type(owner).__mro__)
            if attribute == "p" and _DROPOUT_CLASS.search(classes):
                name = path or attribute
            elif RATE_ATTRIBUTE.search(attribute):
                name = join(path, attribute)
            else:
                continue
            own_names = f"{classes} {path.rpartition('.')[2]} {attribute}"
            rates[name] = Rate(owner, attribute, bool(_STOCHASTIC_DEPTH.search(own_names)))
    return rates
