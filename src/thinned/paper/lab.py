"""Where an experiment runs: its scale, and fits that are done once however often it is started."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from thinned import DenoisingAutoencoder
from thinned._support.types import Json, SettingValues
from thinned.paper.forecast import forecast, in_words
from thinned.paper.trial import Split, Trial

_QUICK_ROWS = 2000


@dataclass(frozen=True)
class Lab:
    data: Path | None
    output: Path
    scale: str
    settings: SettingValues
    log: Callable[[str], None]
    seconds: list[float | None] = field(default_factory=list)  # of each fit; None for one that went on from a stop

    @property
    def device(self) -> str:
        return self.settings.get("device", "cpu")

    def by_scale[T](self, quick: T, laptop: T, full: T) -> T:
        return {"quick": quick, "laptop": laptop, "full": full}[self.scale]

    def sized(self, split: Split) -> Split:
        """A quick run takes evenly spaced rows."""
        if self.scale != "quick":
            return split
        return Split(*(part[:: max(part.shape[0] // _QUICK_ROWS, 1)] for part in split))

    def measure(self, trials: Sequence[Trial], n_later: int = 0) -> list[Json]:
        """What each trial takes from its fitted classifier. Only that is kept, as a line of runs.jsonl.

        The forecast allows for `n_later` more trials like these, which depend on their results.
        """
        keys, done = [trial.key() for trial in trials], self._finished_runs()
        waiting = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in done}
        starts = {start.key(): start for trial in waiting.values() if (start := trial.pretraining)}
        self._announce([*starts.values(), *waiting.values(), *islice(cycle(waiting.values()), n_later)])
        for key, trial in waiting.items():
            model, seconds = self._fit(trial)
            done[key] = {"key": key, "net": trial.label, "seconds": seconds, "found": trial.take(model, trial.split)}
            with (self.output / "runs.jsonl").open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(done[key], ensure_ascii=False))  # a torn line cannot spoil the next
            self._checkpoint(trial).unlink()
        self.seconds.extend(done[key]["seconds"] for key in set(keys))
        return [done[key]["found"] for key in keys]

    def autoencoders(self, trials: Sequence[Trial]) -> list[DenoisingAutoencoder]:
        """Their checkpoints stay, so the next start finds the work done."""
        self._announce([trial for trial in trials if not self._checkpoint(trial).exists()])
        models, seconds = zip(*map(self._fit, trials), strict=True)
        self.seconds.extend(seconds)
        return list(models)

    def _announce(self, trials: Sequence[Trial]) -> None:
        if trials:
            quick = self.scale == "quick"
            length = "under a minute" if quick else f"about {in_words(forecast(trials, self.settings))} on this machine"
            self.log(f"Nets to train: {len(trials)}, which will take {length}.")

    def _fit(self, trial: Trial) -> tuple[Any, float | None]:
        """The seconds include any pretraining that was still to do."""
        checkpoint, began = self._checkpoint(trial), time.perf_counter()
        is_resumed = checkpoint.exists()
        model = trial.estimator(self.settings | {"checkpoint": checkpoint})
        if trial.pretraining:
            model.set_params(init=self._fit(trial.pretraining)[0])
        X, y, X_test, y_test = trial.split
        model.fit(X, y, **({"X_val": X_test, "y_val": y_test} if trial.is_watched else {}))
        seconds = time.perf_counter() - began
        if not (is_resumed and trial.is_autoencoder):
            self.log(f"{trial.label}: {in_words(seconds)}")
        return model, None if is_resumed else round(seconds, 1)

    def _finished_runs(self) -> dict[str, Json]:
        path, runs = self.output / "runs.jsonl", []
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # a stop tore it, so that net is trained again
                runs.append(json.loads(line))
        return {run["key"]: run for run in runs}

    def _checkpoint(self, trial: Trial) -> Path:
        self.output.mkdir(parents=True, exist_ok=True)
        return self.output / f"{trial.key()}.checkpoint"
