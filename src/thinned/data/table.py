"""One view of frames, arrays and sparse matrices, and how their columns are found by name."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from thinned.csr import checked_csr

KINDS = ("number", "category", "date", "text", "ignore")
ATTRS_KEY = "thinned"  # in DataFrame.attrs: what a file reader learnt, for the encoder to keep


class Table(NamedTuple):
    """Rows and columns, whatever held them."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None
    column: Callable[[int], pa.Array]
    matrix: Any = None  # the whole table, if it is a numeric array or a CSR matrix
    is_texts: bool = False  # it came as a flat sequence of strings

    def label(self, index: int) -> str:
        return f"x{index}" if self.names is None else self.names[index]


def as_table(X: Any) -> Table:
    """View ``X`` as a table, without copying its numbers."""
    if isinstance(X, pd.DataFrame):
        names = tuple(X.columns) if all(isinstance(name, str) for name in X.columns) else None
        return Table(X.shape, names, lambda j: _to_arrow(X.iloc[:, j]))
    if hasattr(X, "to_arrow") and hasattr(X, "columns"):  # Polars
        return Table(X.shape, tuple(X.columns), lambda j: X.to_series(j).to_arrow())

    array = X if sparse.issparse(X) or isinstance(X, np.ndarray) else _to_array(X)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(float), np.nan)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.ndim == 1 and array.dtype.kind in "OUST" and is_text(texts := _to_arrow(array), or_empty=True):
        return Table((len(array), 1), None, lambda _: texts, is_texts=True)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table or a sequence of texts, got shape {array.shape}. Reshape your data to (rows, columns)"
        )
    if sparse.issparse(array):
        csr = checked_csr(array)
        return Table(csr.shape, None, lambda j: pa.array(csr[:, [j]].toarray().ravel()), csr)
    array = np.asarray(array)
    return Table(array.shape, None, lambda j: _to_arrow(array[:, j]), array if array.dtype.kind in "biuf" else None)


def _to_array(X: Any) -> np.ndarray:
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    cells = np.array(X, dtype=object)  # NumPy's own guess would pad every text to the longest, and spell NaN "nan"
    is_numeric = pd.api.types.infer_dtype(cells.ravel(), skipna=False) in ("integer", "floating", "mixed-integer-float")
    return cells.astype(float) if is_numeric else cells


def _to_arrow(values: pd.Series | np.ndarray) -> pa.Array:
    dtype = values.dtype
    if isinstance(values, pd.Series) and isinstance(dtype, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), _spelt_out(dtype.categories))
    if dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if isinstance(dtype, pd.SparseDtype):
        values = np.asarray(values)
    try:
        # Plain floats keep their NaNs: turning those into nulls would cost a copy on the way back.
        array = pa.array(values, from_pandas=not (isinstance(dtype, np.dtype) and dtype.kind == "f"))
    except (pa.ArrowException, OverflowError, TypeError):
        return _spelt_out(values)
    if isinstance(array.type, pa.BaseExtensionType):
        return _spelt_out(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _spelt_out(values: Any) -> pa.Array:
    return pa.array([None if gap else str(v) for v, gap in zip(values, pd.isna(values), strict=True)], pa.string())


def is_text(values: pa.Array, or_empty: bool = False) -> bool:
    """Whether the values are stored as strings."""
    return values.type in (pa.string(), pa.large_string(), pa.string_view()) or (or_empty and values.type == pa.null())


def fold(text: str) -> str:
    """The form in which names and categories are compared: no letter case, and no spaces but single inner ones."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The position of each wanted column; an exact match wins over one that differs in case or spaces."""
    exact = {name: j for j, name in enumerate(names)}
    if len(exact) == len(names) and all(name in exact for name in wanted):
        return [exact[name] for name in wanted]
    alike: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        alike.setdefault(name_key(name), []).append(j)
    found = {name: alike.get(name_key(name), []) for name in wanted}
    if missing := [name for name in wanted if not found[name]]:
        raise ValueError(f"missing column{'s' * (len(missing) > 1)} {_listed(missing)}; found {_listed(names)}")
    found = {name: [j for j in matches if names[j] == name] or matches for name, matches in found.items()}
    if repeated := [name for name, matches in found.items() if len(matches) > 1]:
        raise ValueError(f"more than one column is named {_listed(repeated)}")
    return [found[name][0] for name in wanted]


def name_key(name: str) -> str:
    return re.sub(r"[ _]+", " ", fold(name))


def resolve_kinds(column_types: Mapping[Any, str], names: Sequence[str] | None, n_columns: int) -> dict[int, str]:
    """Check the user's overrides, and key them by position."""
    kinds = {}
    for key, kind in column_types.items():
        if kind not in KINDS:
            raise ValueError(f"the kind of column {key!r} must be one of {', '.join(KINDS)}; got {kind!r}")
        if isinstance(key, str) and names is not None:
            key = find_columns([key], names)[0]
        if not isinstance(key, int | np.integer) or not 0 <= key < n_columns:
            raise ValueError(f"there is no column {key!r}; positions run from 0 to {n_columns - 1}")
        kinds[int(key)] = kind
    return kinds


def _listed(names: Sequence[str], limit: int = 20) -> str:
    return ", ".join(map(repr, names[:limit])) + (f" and {len(names) - limit} more" if len(names) > limit else "")
