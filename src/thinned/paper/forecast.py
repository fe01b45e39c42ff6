"""How long some trials will take on this machine, from timing a few steps of each."""

import math
import time
from collections.abc import Iterable

import numpy as np

from thinned._support.types import SettingValues
from thinned.paper.trial import Trial

_ENOUGH_SECONDS = 0.25
_FEWEST_EXAMPLES = 512


def forecast(trials: Iterable[Trial], settings: SettingValues) -> float:
    """In seconds. It tends to be too long, since a net has more zeros to skip as it learns."""
    paces: dict[str, float] = {}
    total = 0.0
    for trial in trials:
        n_rows = len(trial.split.y)
        work = repr((trial.parameters | {"random_state": None}, n_rows, trial.is_autoencoder))
        if work not in paces:
            paces[work] = _seconds_per_example(trial, settings)
        total += paces[work] * n_rows * trial.parameters["max_iter"]
    return total


def in_words(seconds: float) -> str:
    if seconds < 300:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def _seconds_per_example(trial: Trial, settings: SettingValues) -> float:
    """From the difference between a short fit and a longer one, which leaves the set-up out."""
    _timed_fit(trial, _FEWEST_EXAMPLES, settings)  # it may compile
    first_count, first_seconds = count, seconds = _timed_fit(trial, _FEWEST_EXAMPLES, settings)
    while seconds < 1.5 * first_seconds + _ENOUGH_SECONDS:
        count, seconds = _timed_fit(trial, 3 * count, settings)
    return (seconds - first_seconds) / (count - first_count)


def _timed_fit(trial: Trial, n_examples: int, settings: SettingValues) -> tuple[int, float]:
    """Trains on about that many examples. Gives their number, and the seconds."""
    n_rows = min(n_examples, len(trial.split.y))
    X, y, *_ = trial.split.training_on(np.linspace(0, len(trial.split.y) - 1, n_rows).astype(int))
    n_epochs = math.ceil(n_examples / n_rows)
    # Rates that rise all the way: a fit this short might diverge after the trial's own share of warm-up.
    model = trial.estimator(settings | {"max_iter": n_epochs, "warmup": 0.99})
    began = time.perf_counter()
    model.fit(X, y)
    return n_rows * n_epochs, time.perf_counter() - began
