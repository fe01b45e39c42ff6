"""A table of what is dropped and decayed where."""

from torch import nn
from torch.optim import Optimizer

from thinned.torch.places import find_rates
from thinned.torch.regularizer import Regularizer
from thinned.torch.weights import WEIGHT_ROLES, Entry, classify


def summary(module: nn.Module, optimizer: Optimizer | None = None, regularizer: Regularizer | None = None) -> str:
    """List the dropout rates and the parameters of `module`, under the names that patterns match.

    Alone, it shows which parameters `param_groups` and `regularize` would penalise.

    Parameters
    ----------
    module : torch.nn.Module
        The model to describe.
    optimizer : torch.optim.Optimizer, default=None
        If given, the weight decay in force is shown.
    regularizer : Regularizer, default=None
        The result of `regularize`. If given, its penalties and its optimiser's weight decay are shown.

    Returns
    -------
    str
        Two tables, to print.

    Examples
    --------
    >>> from torch import nn
    >>> from thinned.torch import summary
    >>> print(summary(nn.Sequential(nn.Dropout(0.2), nn.Linear(4, 8))))
    dropout  layer    rate
    0        Dropout  0.2
    <BLANKLINE>
    parameter  shape  role    penalties
    1.weight   8×4    weight  yes
    1.bias     8      bias    no
    """
    if optimizer is None and regularizer is not None:
        optimizer = regularizer.optimizer
    groups = [] if optimizer is None else optimizer.param_groups
    decays = {tensor: group.get("weight_decay", 0) for group in groups for tensor in group["params"]}

    def penalties(entry: Entry) -> str:
        if not entry.tensor.requires_grad:
            return "frozen"
        if optimizer is None:
            return "yes" if entry.role in WEIGHT_ROLES else "no"
        if entry.tensor not in decays:
            return "not in the optimiser"
        strengths = {"weight_decay": decays[entry.tensor]}
        if regularizer is not None and entry.tensor in regularizer.weights:
            strengths |= {"l2": regularizer.l2, "l1": regularizer.l1}
            strengths["max_norm"] = regularizer.max_norm if entry.tensor in regularizer.bounded else None
        return " ".join(f"{name}={value:g}" for name, value in strengths.items() if value) or "none"

    rates = [(name, type(rate.owner).__name__, f"{rate.value:g}") for name, rate in find_rates(module).items()]
    parameters = [
        (" = ".join(entry.names), "×".join(map(str, entry.tensor.shape)), entry.role, penalties(entry))
        for entry in classify(module)
    ]
    table_of_rates = _table([("dropout", "layer", "rate"), *rates]) if rates else "no dropout layers or rates"
    return table_of_rates + "\n\n" + _table([("parameter", "shape", "role", "penalties"), *parameters])


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
