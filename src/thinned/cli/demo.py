"""See what dropout and weight decay do, on handwritten digits that need no download."""

import argparse
import time
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from thinned import DropoutClassifier
from thinned.cli.console import say, say_table
from thinned.report import scores

_N_SPLITS, _N_TRAINING = 5, 500
# Each is the best of one grid of rates and penalties, on other splits.
_VARIANTS: dict[str, dict[str, Any]] = {
    "none": {},
    "weight decay": {"l2": 8e-3},
    "dropout": {"dropout": 0.5, "input_dropout": 0.2},
    "both": {"dropout": 0.35, "input_dropout": 0.15, "l2": 2e-3},
}
_PLAIN: dict[str, Any] = {
    "dropout": 0.0,
    "input_dropout": 0.0,
    "weight_decay": 0.0,
    "preprocess": None,
    "learning_rate_init": 0.002,
    "batch_size": 50,
    "early_stopping": False,
}


def run(options: argparse.Namespace) -> None:
    pixels, digits = load_digits(return_X_y=True)
    say(f"A net of 2 x 128 units learns {_N_TRAINING} digits, a fifth of them labelled at random.")
    say(f"It is tested on {len(digits) - _N_TRAINING:,} others, with their true labels.")
    say(f"The figures are means over {_N_SPLITS} splits of the digits.")
    DropoutClassifier((1,), max_iter=1, **_PLAIN).fit(pixels, digits)  # so that no timing includes the compilation

    seeds = range(_N_SPLITS * options.seed, _N_SPLITS * (options.seed + 1))
    rows = [["regulariser", "training error", "training loss", "test error", "test loss", "seconds"]]
    for name, regularizers in _VARIANTS.items():
        found = np.mean([_measure(pixels / 16, digits, regularizers, seed) for seed in seeds], axis=0)
        rows.append([name, *map(format, found, (".1%", ".3f", ".1%", ".3f", ".1f"), strict=True)])
    say()
    say_table(rows)
    say()
    say("Unregularised, the net learns the wrong labels by heart, and pays for it on new digits.")
    say("For your own data: thinned fit data.csv --target y")


def _measure(pixels: np.ndarray, digits: np.ndarray, regularizers: dict[str, Any], seed: int) -> list[float]:
    """The error and the loss on the training rows, the same on the test rows, and the seconds of the fit."""
    X, X_test, y, y_test = train_test_split(pixels, digits, train_size=_N_TRAINING, stratify=digits, random_state=seed)
    y[::5] = np.random.default_rng(seed).integers(10, size=len(y[::5]))  # something to memorise
    began = time.perf_counter()
    model = DropoutClassifier((128, 128), max_iter=200, random_state=seed, **_PLAIN | regularizers).fit(X, y)
    seconds, parts = time.perf_counter() - began, (scores(model, X, y), scores(model, X_test, y_test))
    return [*(part[name] for part in parts for name in ("error", "log_loss")), seconds]
