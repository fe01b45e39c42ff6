"""A search over dropout, decay and size, within a budget of seconds."""

from thinned.tuning.search import TuningResult, tune

__all__ = ["TuningResult", "tune"]
