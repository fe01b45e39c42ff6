"""One net to train, on which rows, and what to measure on it."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thinned import DenoisingAutoencoder, DropoutClassifier
from thinned._support.types import Json, Matrix, SettingValues
from thinned.report import scores

N_PARTS = 20  # of the test rows, for a standard error
_PLAIN: SettingValues = {
    "dropout": 0.0,
    "input_dropout": 0.0,
    "weight_decay": 0.0,
    "early_stopping": False,
    "preprocess": None,
    "batch_size": 128,
    "random_state": 0,
}


class Split(NamedTuple):
    X: Matrix
    y: np.ndarray
    X_test: Matrix
    y_test: np.ndarray

    def training_on(self, rows: slice | np.ndarray) -> Split:
        return self._replace(X=self.X[rows], y=self.y[rows])


def errors(model: DropoutClassifier, split: Split) -> Json:
    """In per cent. Each of the "parts" is a run of test rows, so that like neighbours do not count as independent."""
    is_wrong = model.predict(split.X_test) != np.asarray(split.y_test)
    parts = np.array_split(is_wrong, min(N_PARTS, len(is_wrong)))
    return {
        "error": 100 * float(is_wrong.mean()),
        "top5_error": 100 * scores(model, split.X_test, split.y_test).get("top5_error", 0.0),
        "train_error": 100 * float(model.history_["train_error"].iloc[-1]),
        "parts": [round(100 * float(part.mean()), 2) for part in parts],
    }


class Trial(NamedTuple):
    """It has no regulariser and no early stopping, but for what `parameters` asks."""

    label: str
    parameters: SettingValues
    split: Split
    take: Callable[[DropoutClassifier, Split], Json] = errors
    is_watched: bool = False  # whether the history has each epoch's test error
    is_autoencoder: bool = False
    pretraining: Trial | None = None  # of the autoencoder that it starts from

    def estimator(self, settings: SettingValues) -> DropoutClassifier | DenoisingAutoencoder:
        kind = DenoisingAutoencoder if self.is_autoencoder else DropoutClassifier
        return kind(**_PLAIN | self.parameters | settings)

    def seeded(self, seed: int) -> Trial:
        return self._replace(label=f"{self.label}, seed {seed}", parameters=self.parameters | {"random_state": seed})

    def key(self) -> str:
        """Of the settings and the data, so that a changed experiment never reuses an old result."""
        X, y, _, y_test = self.split
        size = abs(X[np.arange(0, len(y), len(y) // 16 + 1)]).sum(dtype=float)  # rounded below, as processors differ
        data = X.shape, f"{size:.4g}", np.asarray(y).tolist(), np.asarray(y_test).tolist()
        start = self.pretraining and self.pretraining.key()
        identity = sorted((_PLAIN | self.parameters).items()), data, self.take.__name__, self.is_autoencoder, start
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
