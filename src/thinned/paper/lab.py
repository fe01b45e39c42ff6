"""What every experiment needs: its scale, and fits that are done once however often it is started."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from thinned import DropoutClassifier
from thinned._support.files import replacing
from thinned.report import scores

T = TypeVar("T")
Record = dict[str, Any]

_QUICK_ROWS, _QUICK_UNITS = 1000, 128


class Split(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    def first(self, n_rows: int | None) -> "Split":
        return self._replace(X=self.X[:n_rows], y=self.y[:n_rows]) if n_rows else self


class Outcome(NamedTuple):
    rows: list[Record]
    note: str
    figure: Any = None

    def markdown(self) -> str:
        def cell(value: Any) -> str:
            return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

        names = list(dict.fromkeys(name for row in self.rows for name in row))
        lines = [names, ["---"] * len(names), *([cell(row.get(name)) for name in names] for row in self.rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{self.note}\n"


def errors(model: Any, split: Split) -> Record:
    """In per cent."""
    found = scores(model, split.X_test, split.y_test)
    return {name: 100 * found[name] for name in ("error", "top5_error") if name in found} | {
        "train_error": 100 * model.history_["train_error"].iloc[-1]
    }


@dataclass(frozen=True)
class Lab:
    data: Path | None
    output: Path
    scale: str
    settings: dict[str, Any]
    log: Callable[[str], None]

    def by_scale(self, quick: T, laptop: T, full: T) -> T:
        return {"quick": quick, "laptop": laptop, "full": full}[self.scale]

    def sized(self, split: Split) -> Split:
        """A quick run takes evenly spaced rows."""
        if self.scale != "quick":
            return split
        return Split(*(part[:: max(part.shape[0] // _QUICK_ROWS, 1)] for part in split))

    def estimator(self, kind: Any = DropoutClassifier, **settings: Any) -> Any:
        """No regulariser and no early stopping, but for what is asked. A quick run shrinks the net and its epochs."""
        plain = {"dropout": 0.0, "input_dropout": 0.0, "weight_decay": 0.0, "early_stopping": False, "random_state": 0}
        model = kind(**plain | {"preprocess": None, "batch_size": 128} | self.settings | settings)
        if self.scale == "quick":
            model.max_iter = 3
            if model.network is None:
                model.hidden_layer_sizes = tuple(min(size, _QUICK_UNITS) for size in model.hidden_layer_sizes)
        return model

    def fit(self, model: Any, X: Any, y: Any = None, **held_out: Any) -> Any:
        """Fit with a checkpoint, which stays: the next start finds the work done."""
        return model.set_params(checkpoint=self._path(model, X, y, ".checkpoint")).fit(X, y, **held_out)

    def measure(
        self, label: str, model: Any, split: Split, take: Callable[[Any, Split], Record] = errors, watch: bool = False
    ) -> Record:
        """What `take` makes of the fitted model; only that is kept. To `watch` is to record each epoch's test error."""
        path = self._path(model, split.X, split.y, f"-{take.__name__}.json")
        if not path.exists():
            began = time.perf_counter()
            self.fit(model, split.X, split.y, **({"X_val": split.X_test, "y_val": split.y_test} if watch else {}))
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(take(model, split)))
            model.checkpoint.unlink()
            self.log(f"{label}: {time.perf_counter() - began:.0f} s")
        return json.loads(path.read_text())

    def _path(self, model: Any, X: Any, y: Any, suffix: str) -> Path:
        """Named after the settings and the data, so that a changed experiment never reuses an old result."""
        settings = model.get_params(deep=False) | {"checkpoint": None, "n_jobs": None}
        if model.init is not None:
            settings["init"] = model.init.recipe_
        some = X[np.arange(0, X.shape[0], X.shape[0] // 16 + 1)]
        identity = repr((settings, X.shape, float(some.sum()), None if y is None else np.asarray(y).tolist()))
        folder = self.output / "runs"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / (hashlib.sha256(identity.encode()).hexdigest()[:16] + suffix)
