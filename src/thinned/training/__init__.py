"""From data and settings to a `Model`. `pipeline.fit_model` is the way in."""

from thinned.training.encoding import Data
from thinned.training.pipeline import fit_model
from thinned.training.run import DivergenceError, Run
from thinned.training.tasks import Classification, Reconstruction, Regression, Task

__all__ = ["Classification", "Data", "DivergenceError", "Reconstruction", "Regression", "Run", "Task", "fit_model"]
