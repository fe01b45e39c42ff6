"""From what users pass as X to what a net takes: tables through the table encoder, arrays nearly as they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from thinned._support import spill
from thinned._support.csr import checked_csr
from thinned._support.types import Arrays, Matrix
from thinned.data import Encoder
from thinned.data.files.images import ImageFiles, Normalized
from thinned.data.names import match_columns
from thinned.data.table import as_rows, column_names, take_columns
from thinned.kernels.passes import all_finite

_MOST_SAMPLED = 2**24  # values


def is_table(X: Any) -> bool:
    """Whether X has rows and columns, as opposed to images or other arrays with more axes."""
    return len(getattr(X, "shape", ())) <= 2


def as_numbers(X: Any) -> Any:
    if isinstance(X, ImageFiles):
        return X
    if not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim > 1 and X.size):
        from sklearn.utils import check_array

        X = checked_csr(X) if sparse.issparse(X) else X
        X = check_array(X, accept_sparse=True, allow_nd=True, ensure_all_finite=False, input_name="X")
    return X if sparse.issparse(X) else np.asarray(X)


def is_whole(numbers: np.ndarray) -> bool:
    if numbers.dtype.kind == "f":
        return bool(np.isfinite(numbers).all() and (numbers == numbers.round()).all())
    return numbers.dtype.kind in "iu"


def values_along(numbers: Any, axis: int) -> np.ndarray:
    """A sample of the numbers, with a row for each place on that axis. Axis 0 is the first after the rows."""
    step = -(-int(np.prod(numbers.shape)) // _MOST_SAMPLED)
    sample = np.asarray(numbers[np.arange(0, numbers.shape[0], step)], np.float64)
    return np.nan_to_num(np.moveaxis(sample, axis + 1, 0).reshape(sample.shape[axis + 1], -1), posinf=0, neginf=0)


def _check_finite(X: Any, names: tuple[str, ...] | None) -> None:
    values = X.data if sparse.issparse(X) else X
    if not (all_finite(values) if values.dtype == np.float32 else np.isfinite(values).all()):
        first = int(np.argmax(~np.isfinite(values)))
        row, column = np.stack(X.tocoo().coords)[:, first] if sparse.issparse(X) else divmod(first, X[0].size)
        raise ValueError(
            f"X has {'NaN' if np.isnan(values.flat[first]) else 'inf, or a number too large for float32,'} in column "
            f"{names[column] if names else column}, row {row}. Only tables under preprocess='auto' may have gaps"
        )


def _is_ready(X: Any, shape: tuple[int, ...]) -> bool:
    """Whether a net can take X as it is. For one row, the usual checks take as long as the net."""
    is_plain = type(X) is np.ndarray and X.dtype == np.float32 and X.flags.c_contiguous
    return is_plain and X.shape[1:] == shape and len(X) > 0 and all_finite(X)


@dataclass(frozen=True, eq=False)
class ArrayEncoder:
    """Numbers of any shape: as they are or, given a scale, standardised for each place on one axis."""

    shape: tuple[int, ...]
    feature_names: tuple[str, ...] | None = None
    offset: np.ndarray | None = None
    scale: np.ndarray | None = None
    axis: int = 0  # of `shape`
    id_type: str | None = None  # for ids that a module looks up: "int64", or "float32" if it casts them itself
    image_bits: int | None = None  # as many as the 16-bit image files in training used

    @classmethod
    def fit(cls, X: Any, standardize: bool, axis: int = 0) -> ArrayEncoder:
        numbers, names, bits = as_numbers(X), column_names(X), getattr(X, "bits", None)
        shape = tuple(numbers.shape[1:])
        if not standardize:
            return cls(shape, names, image_bits=bits)
        sample = values_along(numbers, axis)
        offset, scale = sample.mean(axis=1), sample.std(axis=1)
        if len(shape) == 1 and sample.min() >= 0 and np.mean(sample == 0) > 0.25:  # pixels or counts: keep the zeros
            offset, scale = np.zeros_like(offset), np.full_like(scale, sample.max())
        return cls(shape, names, offset, np.where(scale > 0, scale, 1.0), axis, image_bits=bits)

    @property
    def n_features(self) -> int:
        return self.shape[0]

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return self.shape

    def transform(self, X: Any) -> Matrix:
        if self.scale is None and not self.id_type and _is_ready(X, self.shape):
            return X
        X = as_rows(X)
        if (names := column_names(X)) is not None and len(self.shape) == 1:
            used = range(self.n_features)
            X = take_columns(X, match_columns(self.feature_names, self.n_features, used, names, len(names)))
        X = as_numbers(X)
        if X.shape[1:] != self.shape:
            found, wanted = (" × ".join(map(str, shape)) for shape in (X.shape[1:], self.shape))
            raise ValueError(f"X has {found} features, but the model is expecting {wanted} features as input")
        if isinstance(X, ImageFiles):
            return Normalized(X, self._standardized)
        if self.id_type:
            if sparse.issparse(X) or not is_whole(X):
                raise ValueError("X must be a dense array of whole numbers: the network looks them up as ids")
            return np.asarray(X, self.id_type, order="C")
        with np.errstate(over="ignore"):
            X = self._standardized(X)
        _check_finite(X, self.feature_names)
        return X

    def inverse_transform(self, encoded: np.ndarray) -> np.ndarray:
        return encoded if self.scale is None or self.offset is None else encoded * self.scale + self.offset

    def describe(self) -> list[tuple[str, str, str]]:
        note = "used as they are" if self.scale is None else "standardised"
        return [(" × ".join(map(str, self.shape)), "number", note)]

    def state(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {} if self.scale is None or self.offset is None else {"offset": self.offset, "scale": self.scale}
        names = ("shape", "feature_names", "axis", "id_type", "image_bits")
        return {name: getattr(self, name) for name in names}, arrays

    @classmethod
    def from_state(cls, meta: Mapping[str, Any], arrays: Arrays) -> ArrayEncoder:
        shape, names = tuple(map(int, meta["shape"])), meta["feature_names"]
        axis, id_type, bits = meta.get("axis", 0), meta.get("id_type"), meta.get("image_bits", 16)  # as in version 1
        if (
            axis not in range(len(shape))
            or id_type not in (None, "int64", "float32")
            or bits not in (None, *range(8, 17))
        ):
            raise ValueError("the description of the inputs is invalid")
        found = {name: array.shape for name, array in arrays.items()}
        if arrays and found != dict.fromkeys(("offset", "scale"), (shape[axis],)):
            raise ValueError("the input scaling does not match the inputs")
        if names is not None and len(names) != shape[0]:
            raise ValueError("the column names do not match the inputs")
        return cls(shape, names and tuple(map(str, names)), axis=axis, id_type=id_type, image_bits=bits, **arrays)

    def _standardized(self, X: Any) -> Any:
        if self.scale is None or self.offset is None:
            return X.astype(np.float32, copy=False) if sparse.issparse(X) else spill.as_array(X, np.float32)
        X, along_axis = X.toarray() if sparse.issparse(X) else X, (-1,) + (1,) * (len(self.shape) - 1 - self.axis)
        result = np.subtract(X, self.offset.reshape(along_axis), out=spill.zeros(X.shape, np.float32))
        return np.divide(result, self.scale.reshape(along_axis), out=result)


InputEncoder = Encoder | ArrayEncoder


def input_shape(encoder: InputEncoder) -> tuple[int, ...]:
    return encoder.encoded_shape if isinstance(encoder, ArrayEncoder) else (encoder.width,)


def feature_columns(encoder: InputEncoder) -> np.ndarray:
    """The column of X that each encoded feature comes from."""
    return np.arange(encoder.encoded_shape[0]) if isinstance(encoder, ArrayEncoder) else encoder.output_columns


def column_labels(encoder: InputEncoder) -> list[str]:
    return list(encoder.feature_names or (f"x{j}" for j in range(encoder.n_features)))


def knot_counts(encoder: InputEncoder) -> np.ndarray:
    """For each number, the least `knots` that encodes it so. A code has its own knots, under any but 0."""
    if isinstance(encoder, ArrayEncoder):
        return np.zeros(0, int)
    return np.where(encoder.are_codes, 2, encoder.numbers.n_knots)


def most_knots(encoder: InputEncoder) -> int:
    return int(knot_counts(encoder).max(initial=0))
