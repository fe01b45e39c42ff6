"""What every experiment needs: its scale, and fits that are done once however often it is started."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure

from thinned import DenoisingAutoencoder, DropoutClassifier
from thinned._support.files import replacing
from thinned._support.types import Json, Matrix, SettingValues
from thinned.report import scores

T = TypeVar("T")
Estimator = TypeVar("Estimator", DropoutClassifier, DenoisingAutoencoder)

_QUICK_ROWS, _QUICK_UNITS = 1000, 128


class Split(NamedTuple):
    X: Matrix
    y: np.ndarray
    X_test: Matrix
    y_test: np.ndarray

    def first(self, n_rows: int | None) -> "Split":
        return self._replace(X=self.X[:n_rows], y=self.y[:n_rows]) if n_rows else self


Measurement = Callable[[DropoutClassifier, Split], Json]


class Outcome(NamedTuple):
    rows: list[Json]
    note: str
    figure: Figure | None = None

    def markdown(self) -> str:
        def cell(value: object) -> str:
            return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

        names = list(dict.fromkeys(name for row in self.rows for name in row))
        lines = [names, ["---"] * len(names), *([cell(row.get(name)) for name in names] for row in self.rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{self.note}\n"


def errors(model: DropoutClassifier, split: Split) -> Json:
    """In per cent."""
    found = scores(model, split.X_test, split.y_test) | {"train_error": model.history_["train_error"].iloc[-1]}
    return {name: 100 * found[name] for name in ("error", "top5_error", "train_error") if name in found}


@dataclass(frozen=True)
class Lab:
    data: Path | None
    output: Path
    scale: str
    settings: SettingValues
    log: Callable[[str], None]

    def by_scale(self, quick: T, laptop: T, full: T) -> T:
        return {"quick": quick, "laptop": laptop, "full": full}[self.scale]

    def sized(self, split: Split) -> Split:
        """A quick run takes evenly spaced rows."""
        if self.scale != "quick":
            return split
        return Split(*(part[:: max(part.shape[0] // _QUICK_ROWS, 1)] for part in split))

    def autoencoder(self, X: Matrix, parameters: SettingValues) -> DenoisingAutoencoder:
        """Fitted with a checkpoint, which stays: the next start finds the work done."""
        model = self._estimator(DenoisingAutoencoder, parameters)
        return model.set_params(checkpoint=self._path(model, X, None, ".checkpoint")).fit(X)

    def measure(
        self, label: str, parameters: SettingValues, split: Split, take: Measurement = errors, watch: bool = False
    ) -> Json:
        """What `take` makes of a fitted classifier; only that is kept. `watch` records each epoch's test error."""
        model = self._estimator(DropoutClassifier, parameters)
        path = self._path(model, split.X, split.y, f"-{take.__name__}.json")
        if not path.exists():
            began = time.perf_counter()
            checkpoint = self._path(model, split.X, split.y, ".checkpoint")
            held_out = {"X_val": split.X_test, "y_val": split.y_test} if watch else {}
            model.set_params(checkpoint=checkpoint).fit(split.X, split.y, **held_out)
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(take(model, split)))
            checkpoint.unlink()
            self.log(f"{label}: {time.perf_counter() - began:.0f} s")
        return json.loads(path.read_text())

    def _estimator(self, kind: type[Estimator], parameters: SettingValues) -> Estimator:
        """No regulariser and no early stopping, but for what is asked. A quick run shrinks the net."""
        unregularized: SettingValues = {"dropout": 0.0, "input_dropout": 0.0, "weight_decay": 0.0}
        plain: SettingValues = {"early_stopping": False, "random_state": 0, "preprocess": None, "batch_size": 128}
        chosen = unregularized | plain | self.settings | parameters
        if self.scale == "quick" and chosen.get("network") is None:
            chosen["hidden_layer_sizes"] = tuple(min(size, _QUICK_UNITS) for size in chosen["hidden_layer_sizes"])
        return kind(**chosen)

    def _path(self, model: Estimator, X: Matrix, y: np.ndarray | None, suffix: str) -> Path:
        """Named after the settings and the data, so that a changed experiment never reuses an old result."""
        settings = model.get_params(deep=False) | {"checkpoint": None, "n_jobs": None}
        if settings["init"] is not None:
            settings["init"] = settings["init"].recipe_
        some = X[np.arange(0, X.shape[0], X.shape[0] // 16 + 1)]
        identity = repr((settings, X.shape, float(some.sum()), None if y is None else np.asarray(y).tolist()))
        folder = self.output / "runs"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / (hashlib.sha256(identity.encode()).hexdigest()[:16] + suffix)
