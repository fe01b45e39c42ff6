"""The one training loop: splits, schedules, early stopping, history and checkpoints."""

from thinned.training.loop import Trainer
from thinned.training.run import DivergenceError, Run, Start

__all__ = ["DivergenceError", "Run", "Start", "Trainer"]
