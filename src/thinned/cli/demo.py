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

_DROPOUT, _DECAY = {"dropout": 0.6, "input_dropout": 0.25}, {"l2": 4e-3}
_VARIANTS: dict[str, dict[str, Any]] = {
    "none": {},
    "weight decay": _DECAY,
    "dropout": _DROPOUT,
    "both": _DROPOUT | _DECAY,
}


def run(options: argparse.Namespace) -> None:

    pixels, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        pixels / 16, digits, train_size=500, stratify=digits, random_state=options.seed
    )
    y[::5] = np.random.default_rng(options.seed).integers(10, size=len(y[::5]))  # something to memorise
    plain: dict[str, Any] = {"dropout": 0.0, "input_dropout": 0.0, "weight_decay": 0.0, "preprocess": None}
    plain |= {"learning_rate_init": 0.002, "batch_size": 50, "early_stopping": False, "random_state": options.seed}
    say(f"A net of 2 x 512 units learns {len(y)} digits, a fifth of them labelled at random.")
    say(f"It is tested on {len(y_test):,} others, with their true labels.")
    DropoutClassifier((1,), max_iter=1, **plain).fit(X, y)  # so that no timing includes the compilation

    rows = [["regulariser", "training error", "training loss", "test error", "test loss", "seconds"]]
    for name, regularizers in _VARIANTS.items():
        began = time.perf_counter()
        model = DropoutClassifier((512, 512), max_iter=80, **plain | regularizers).fit(X, y)
        seconds, parts = time.perf_counter() - began, (scores(model, X, y), scores(model, X_test, y_test))
        cells = [cell for part in parts for cell in (f"{part['error']:.1%}", f"{part['log_loss']:.3f}")]
        rows.append([name, *cells, f"{seconds:.1f}"])
    say()
    say_table(rows)
    say()
    say("Unregularised, the net learns the wrong labels by heart, and pays for it on new digits.")
    say("For your own data: thinned fit data.csv --target y")
