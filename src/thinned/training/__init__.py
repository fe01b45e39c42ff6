"""The one training loop: splits, schedules, early stopping, history and checkpoints."""

from thinned.training.loop import better, plan_runs, train, train_best
from thinned.training.run import DivergenceError, Run, Start

__all__ = ["DivergenceError", "Run", "Start", "better", "plan_runs", "train", "train_best"]
