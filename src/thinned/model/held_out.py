"""What a fit remembers about its rows. `training/` makes these records."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinned._support.types import Doubles, Floats, RowNumbers

Kind = Literal["similar rows", "new groups", "later rows", "validation set"]


class HeldOut(NamedTuple):
    """Predictions for rows, each by a network that never saw it. They are not saved."""

    kind: Kind  # what these rows are to the ones that trained, and so what their scores hold for
    rows: RowNumbers  # of the X that `fit` was given, or of its X_val
    members: NDArray[np.int64]  # the fold that held each one out
    predictions: Doubles
    targets: np.ndarray  # encoded
    sample_weights: Doubles
    weights: Floats  # as in training, with those of the classes
    groups: NDArray[np.int64] | None


class SeenRows(NamedTuple):
    """By these, a fit that goes on keeps its held-out rows held out."""

    hashes: NDArray[np.uint64]  # (rows,)
    has_trained: NDArray[np.bool_]  # (folds, rows)
