"""Keeping the config of a Hugging Face model in step with its rates. Loading builds the layers from that config."""

import copy
import warnings
from collections.abc import Collection, Iterator
from functools import reduce
from weakref import WeakKeyDictionary

import torch
from torch import nn

from thinned.torch.places import RATE_ATTRIBUTE, Rate, find_rates, is_probability

ConfigPath = tuple[str, ...]  # the attributes that lead from a model's config to one of its rates

_layers_by_model: WeakKeyDictionary[nn.Module, dict[ConfigPath, list[str]]] = WeakKeyDictionary()


def update_configs(module: nn.Module, changed: Collection[Rate], p: float) -> None:
    """Record that these rates are now `p`, and warn of those that a config cannot hold."""
    for model in _configured_models(module):
        rates = find_rates(model)
        unrecorded = {name for name, rate in rates.items() if rate in changed}
        if not unrecorded:
            continue
        is_whole_model = all(name in unrecorded for name, rate in rates.items() if not rate.is_stochastic_depth)
        if model not in _layers_by_model:
            _layers_by_model[model] = _trace_keys(model)
        for key, names in _layers_by_model[model].items():
            values = {rates[name].value for name in names if name in rates}
            if len(values) == 1:
                _set(model.config, key, values.pop())
                unrecorded -= set(names)
            elif not values and is_whole_model and reduce(getattr, key, model.config) is not None:
                _set(model.config, key, p)  # no layer keeps it, but `forward` may read it
        if unrecorded:
            warnings.warn(
                f"the config of this {type(model).__name__} has no entry for just {min(unrecorded)} and the like, "
                "so call set_dropout again after from_pretrained",
                stacklevel=3,
            )


def _configured_models(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost ones, which are those that get saved."""
    if "config" in vars(module) and hasattr(module, "save_pretrained") and _is_config(module.config):
        yield module
    else:
        for child in module.children():
            yield from _configured_models(child)


def _is_config(value: object) -> bool:
    return hasattr(value, "save_pretrained") and hasattr(value, "to_dict")


def _rate_keys(config: object) -> Iterator[ConfigPath]:
    for name, value in vars(config).items():
        if _is_config(value):
            yield from ((name, *key) for key in _rate_keys(value))
        elif RATE_ATTRIBUTE.search(name) and (value is None or is_probability(value)):
            yield (name,)


def _trace_keys(model: nn.Module) -> dict[ConfigPath, list[str]]:
    """The rates that each key sets. They show in a weightless twin, built with a different number for every key."""
    config = copy.deepcopy(model.config)
    marks = {key: 0.123 + index / 1e4 for index, key in enumerate(_rate_keys(config))}
    for key, mark in marks.items():
        _set(config, key, mark)
    try:
        with torch.random.fork_rng([]), torch.device("meta"):
            rates = find_rates(type(model)(config))
    except TypeError:  # a subclass that takes more than a config
        rates = {}
    return {key: [name for name, rate in rates.items() if rate.value == mark] for key, mark in marks.items()}


def _set(config: object, key: ConfigPath, value: float) -> None:
    setattr(reduce(getattr, key[:-1], config), key[-1], value)
