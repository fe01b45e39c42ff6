"""What `diagnose` measures. `page.py` shows it."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from thinned._support.types import Inputs, Matrix
from thinned.estimators import SupervisedEstimator
from thinned.report.effects import Effects, measure_effects
from thinned.report.metrics import Evaluation
from thinned.report.units import HiddenLayer


@dataclass(frozen=True, eq=False)
class Findings:
    """`Diagnosis` describes the fields."""

    verdict: str
    evidence: list[str]
    settings: dict[str, object]
    training_loss: float
    held_out_loss: float
    constant_loss: float
    scores: dict[str, float]
    layers: pd.DataFrame = field(repr=False)
    co_adaptation: float
    sweep: pd.DataFrame | None = field(repr=False)
    model: SupervisedEstimator = field(repr=False)
    evaluation: Evaluation = field(repr=False)
    hidden: list[HiddenLayer] = field(repr=False)
    holds_for: str
    later_scores: dict[str, float] | None
    encoded: Matrix = field(repr=False)  # the evaluation's rows
    explained: Inputs | None = field(repr=False)  # some of them, as they were given

    @cached_property
    def effects(self) -> Effects | None:
        return None if self.explained is None else measure_effects(self.model.model_, self.explained, self.model.n_jobs)

    @property
    def importances(self) -> pd.Series | None:
        return None if self.effects is None else self.effects.importances

    @property
    def gap(self) -> float:
        return self.held_out_loss - self.training_loss

    @property
    def advice(self) -> list[str]:
        """`settings`, as they are typed."""
        return [
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.settings.items()
        ]

    def __str__(self) -> str:
        sentences = [f"{self.verdict.capitalize()}.", *self.evidence]
        if self.advice:
            sentences.append(f"Try {', '.join(self.advice)}.")
        return " ".join(sentences)
