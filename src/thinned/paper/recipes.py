"""The settings that the experiments share."""

from collections.abc import Sequence

from thinned._support.types import SettingValues
from thinned.paper.lab import Lab

DROPOUT: SettingValues = {"dropout": 0.5, "input_dropout": 0.2}
MAX_NORM: SettingValues = {"max_norm": 2.0}
FULL_EPOCHS = 2133  # the paper's million updates, on 60,000 rows in batches of 128
_QUICK_EPOCHS, _QUICK_NARROWING = 8, 8


def widths(lab: Lab, *sizes: int) -> tuple[int, ...]:
    """Of the hidden layers. A quick run narrows them."""
    return tuple(size // lab.by_scale(_QUICK_NARROWING, 1, 1) for size in sizes)


def named(sizes: Sequence[int]) -> str:
    return f"{len(sizes)}×{sizes[0]}" if len(set(sizes)) == 1 else "-".join(map(str, sizes))


def sgd(hidden: Sequence[int], rate: float = 0.1) -> SettingValues:
    """High momentum and a linear decay. The output layer learns at a tenth of the rate."""
    return {
        "hidden_layer_sizes": tuple(hidden),
        "solver": "sgd",
        "learning_rate_init": (*[rate] * len(hidden), rate / 10),
        "momentum": 0.95,
        "schedule": "linear",
    }


def adam(hidden: Sequence[int], rate: float = 0.001) -> SettingValues:
    return {"hidden_layer_sizes": tuple(hidden), "solver": "adam", "learning_rate_init": rate, "schedule": "linear"}


def epochs(lab: Lab, laptop: int, full: int = FULL_EPOCHS) -> SettingValues:
    """The first two are the warm-up."""
    count = lab.by_scale(_QUICK_EPOCHS, laptop, full)
    return {"max_iter": count, "warmup": min(2 / count, 0.2)}
