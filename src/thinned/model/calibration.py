"""What a model knows of its own errors. `training/error_bars.py` measures it."""

import math
from dataclasses import dataclass, field

import numpy as np

from thinned._support.types import Doubles
from thinned.settings.values import real

_COVERAGE = real("a number between 0 and 1", lambda value: 0 < value < 1)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Conformal scores. A regressor's error has variance `noise + gain × dropout variance`, for each output."""

    scores: Doubles = field(default_factory=lambda: np.empty((0, 1)))  # (rows, outputs), each column sorted
    noise: Doubles = field(default_factory=lambda: np.empty(0))
    gain: Doubles = field(default_factory=lambda: np.empty(0))

    def threshold(self, coverage: float) -> Doubles:
        """The score that a fresh row stays within, with that probability."""
        _COVERAGE.check("coverage", coverage)
        rank = math.ceil((len(self.scores) + 1) * coverage - 1e-9)
        if rank > len(self.scores):
            raise ValueError(
                f"coverage={coverage} needs at least {math.ceil(coverage / (1 - coverage) - 1e-9)} held-out rows, and "
                f"this model has {len(self.scores)}. Lower it, hold out more rows in fit, or call calibrate(X, y)"
            )
        return self.scores[max(rank, 1) - 1]
