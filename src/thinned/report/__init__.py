"""What regularisation did to a model: measurements, a verdict, plots and a page."""

from thinned.report.diagnosis import Diagnosis, diagnose
from thinned.report.metrics import scores, validation_scores
from thinned.report.units import co_adaptation, layer_statistics

__all__ = ["Diagnosis", "co_adaptation", "diagnose", "layer_statistics", "scores", "validation_scores"]
