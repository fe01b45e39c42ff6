"""The types that pass between the parts of the package."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:  # these take long to import
    import pandas as pd
    import pyarrow as pa
    from scipy import sparse

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
RowNumbers = NDArray[np.int64]
Arrays = dict[str, np.ndarray]  # as a model file holds them
Json = dict[str, Any]
SettingValues = dict[str, Any]  # an estimator's settings, by name
PathLike = str | os.PathLike[str]
RandomState = int | np.random.Generator | np.random.RandomState | None

type Matrix = np.ndarray | sparse.csr_array  # encoded rows
# X and y, as users give them.
type Inputs = pd.DataFrame | pa.Table | sparse.sparray | Mapping[str, object] | Sequence[object] | ArrayLike
type Outputs = pd.Series | pd.DataFrame | ArrayLike
