"""Changing the dropout rates of any model."""

from fnmatch import fnmatchcase

from torch import nn

from thinned.torch.configs import update_configs
from thinned.torch.functional import check_settings
from thinned.torch.layers import Dropout
from thinned.torch.patterns import Patterns, select
from thinned.torch.places import Rate, find_rates


def set_dropout(module: nn.Module, p: float, match: Patterns = "*") -> list[str]:
    """Set the dropout rates in `module` to `p`.

    This reaches dropout layers, and the rates that attention, recurrent and other layers keep as plain numbers.
    The config of a Hugging Face model is updated too.

    Parameters
    ----------
    module : torch.nn.Module
        The model to change.
    p : float
        The new rate, from 0 to 1.
    match : str or iterable of str, default="*"
        Shell-style patterns for the names that `summary` lists, or for modules that contain them. Stochastic depth
        changes only if a pattern ends in its own name, as ``"*.drop_path"`` does.

    Returns
    -------
    list of str
        The names of the rates that were set.

    Raises
    ------
    ValueError
        If the module has no rate, or a pattern matches none. Nothing is changed then.

    Examples
    --------
    >>> from torch import nn
    >>> from thinned.torch import set_dropout
    >>> layer = nn.TransformerEncoderLayer(d_model=8, nhead=2)
    >>> set_dropout(layer, 0.3, match="self_attn")
    ['self_attn.dropout']
    """
    check_settings(p)
    rates = find_rates(module)
    patterns = [match] if isinstance(match, str) else list(match)
    if not rates:
        raise ValueError(f"module must have a dropout layer or rate, but this {type(module).__name__} has none")
    selected = select("match", patterns, rates)
    chosen = {
        name: rate
        for name, rate in rates.items()
        if name in selected
        and (not rate.is_stochastic_depth or any(_is_named_by(each, name, rate) for each in patterns))
    }
    if selected and not chosen:
        raise ValueError(
            f"match={match!r} reaches only stochastic depth, which changes only when named: use {min(selected)!r}, "
            "or a pattern that ends like it"
        )
    for rate in chosen.values():  # before any change, so that an error leaves the model as it was
        if isinstance(rate.owner, Dropout):
            check_settings(p, rate.owner.scaling, rate.owner.noise)
    for rate in chosen.values():
        setattr(rate.owner, rate.attribute, float(p))
    update_configs(module, set(chosen.values()), float(p))
    return list(chosen)


def _is_named_by(pattern: str, name: str, rate: Rate) -> bool:
    """Whether the pattern spells out this rate or its layer, rather than a block around it."""
    pattern = pattern.removesuffix(".*")
    ending = pattern.rpartition(".")[2]
    own_names = (name, name.removesuffix(f".{rate.attribute}"))
    return ending != "*" and any(
        fnmatchcase(own, pattern) and fnmatchcase(own.rpartition(".")[2], ending) for own in own_names
    )
