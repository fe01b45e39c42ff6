"""The settings that the experiments share."""

from collections.abc import Sequence

from thinned._support.types import SettingValues
from thinned.paper.lab import Lab

DROPOUT: SettingValues = {"dropout": 0.5, "input_dropout": 0.2}
MAX_NORM: SettingValues = {"max_norm": 2.0}
FULL_EPOCHS = 2133  # the paper's million updates, on 60,000 rows in batches of 128


def sgd(hidden: Sequence[int], rate: float = 0.1) -> SettingValues:
    """High momentum, a short warm-up and a linear decay. The output layer learns at a tenth of the rate."""
    return {
        "hidden_layer_sizes": tuple(hidden),
        "solver": "sgd",
        "learning_rate_init": (*[rate] * len(hidden), rate / 10),
        "momentum": 0.95,
        "schedule": "linear",
    }


def epochs(lab: Lab, laptop: int, full: int = FULL_EPOCHS) -> SettingValues:
    count = lab.by_scale(3, laptop, full)
    return {"max_iter": count, "warmup": min(2 / count, 0.2)}
