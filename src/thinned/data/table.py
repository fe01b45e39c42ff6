"""One view of frames, Arrow tables, records, arrays and sparse matrices."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse

from thinned._support import spill
from thinned._support.csr import checked_csr
from thinned._support.types import Inputs, Json, Matrix, Outputs

_NOTES_KEY = "thinned"


class Table(NamedTuple):
    """Rows and columns, whatever held them."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None
    column: Callable[[int], pa.Array]
    matrix: Matrix | None = None  # the whole table, if it is a numeric array or a CSR matrix
    is_texts: bool = False  # it came as a flat sequence of strings

    def label(self, index: int) -> str:
        return f"x{index}" if self.names is None else self.names[index]


def as_table(X: Inputs) -> Table:
    """View ``X`` as a table, without copying its numbers."""
    rows = as_rows(X)
    if isinstance(rows, pd.DataFrame):
        return Table(rows.shape, column_names(rows), lambda j: to_arrow(rows.iloc[:, j]))
    if isinstance(rows, pa.Table):
        return Table(rows.shape, column_names(rows), lambda j: _in_one_piece(rows.column(j)))

    array = rows if sparse.issparse(rows) or isinstance(rows, np.ndarray) else _to_array(rows)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(float), np.nan)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.ndim == 1 and array.dtype.kind in "OUST" and is_text(texts := to_arrow(array), or_empty=True):
        return Table((len(array), 1), None, lambda _: texts, is_texts=True)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table or a sequence of texts, got shape {array.shape}. Reshape your data to (rows, columns)"
        )
    if sparse.issparse(array):
        csr = checked_csr(array)
        return Table(csr.shape, None, lambda j: pa.array(csr[:, [j]].toarray().ravel()), csr)
    array = np.asarray(array)
    return Table(array.shape, None, lambda j: to_arrow(array[:, j]), array if array.dtype.kind in "biuf" else None)


def as_rows(X: Inputs) -> Any:
    """Whatever has named columns as a pandas frame or an Arrow table, and anything else as it is."""
    if isinstance(X, np.ndarray):
        return pd.DataFrame(X) if X.dtype.names else X
    if isinstance(X, pd.DataFrame | pa.Table) or sparse.issparse(X):
        return X
    if isinstance(X, Mapping):
        is_one_row = all(np.ndim(cast(ArrayLike, value)) == 0 for value in X.values())
        return pd.DataFrame([X] if is_one_row else dict(X))
    if isinstance(X, list | tuple) and X and (isinstance(X[0], Mapping | pd.Series) or hasattr(X[0], "_fields")):
        return pd.DataFrame(list(X))
    if hasattr(X, "__arrow_c_stream__") and (hasattr(X, "columns") or hasattr(X, "schema")):  # Polars and its kin
        table = pa.table(X)
        return pa.table([_without_views(column) for column in table.columns], names=table.column_names)
    return X


def column_names(X: Inputs) -> tuple[str, ...] | None:
    """Of what `as_rows` gave. A frame whose columns only count up from 0 has none."""
    if isinstance(X, pa.Table):
        return tuple(X.column_names)
    if not isinstance(X, pd.DataFrame):
        return None
    names = X.columns.tolist()
    return None if names == list(range(len(names))) else tuple(map(str, names))


def take_rows(data: Inputs | Outputs, rows: np.ndarray) -> Any:
    """Those rows of an X or a y, in the form that it has."""
    table = as_rows(data)
    if isinstance(table, pd.DataFrame) and spill.is_spilling():
        columns = {j: _taken_and_put_away(table.iloc[:, j], rows) for j in range(table.shape[1])}
        taken = pd.DataFrame(columns, table.index[rows], copy=False)
        taken.columns, taken.attrs = table.columns, table.attrs
        return taken
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.iloc[rows]
    if isinstance(table, pa.Table | pa.Array | pa.ChunkedArray):
        return table.take(rows)
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    if sparse.issparse(table):
        return checked_csr(table)[rows]
    return table[rows] if hasattr(table, "shape") else np.asarray(table)[rows]


def _taken_and_put_away(column: pd.Series, rows: np.ndarray) -> Any:
    if isinstance(column.dtype, np.dtype):
        return spill.put_away(column.to_numpy()[rows])
    if isinstance(taken := column.array.take(rows), pd.arrays.ArrowExtensionArray):
        return pd.array(table_put_away(pa.table({"": taken})).column(0), column.dtype)
    return taken


def table_put_away(table: pa.Table) -> pa.Table:
    """The same table, perhaps on disk."""

    def write(sink: pa.NativeFile) -> pa.NativeFile:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink

    if not spill.is_spilling() or (file := spill.file_for(write(pa.MockOutputStream()).size())) is None:
        return table
    write(pa.FixedSizeBufferWriter(buffer := pa.py_buffer(file)))
    return pa.ipc.open_stream(buffer).read_all()


def take_columns(X: pd.DataFrame | pa.Table, positions: Sequence[int]) -> pd.DataFrame | pa.Table:
    return X.select(list(positions)) if isinstance(X, pa.Table) else X.iloc[:, list(positions)]


def attach_notes(frame: pd.DataFrame, notes: Json) -> None:
    """Let a frame carry what its file's reader learnt about each column, since estimators are given only X.

    The notes go as one string, because pandas copies a frame's `attrs` deeply for every column that is taken from it.
    """
    if notes:
        frame.attrs[_NOTES_KEY] = json.dumps(notes)


def read_notes(X: Inputs) -> Json:
    notes = X.attrs.get(_NOTES_KEY) if isinstance(X, pd.DataFrame) else None
    return json.loads(notes) if isinstance(notes, str) else {}


def is_text(values: pa.Array, or_empty: bool = False) -> bool:
    """Whether the values are stored as strings."""
    return values.type in (pa.string(), pa.large_string(), pa.string_view()) or (or_empty and values.type == pa.null())


def to_arrow(values: pd.Series | np.ndarray) -> pa.Array:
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
    except pa.ArrowException, OverflowError, TypeError:
        return _spelt_out(values)
    if isinstance(array.type, pa.BaseExtensionType):
        return _spelt_out(values)
    return _in_one_piece(array) if isinstance(array, pa.ChunkedArray) else array


def _in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which would copy even one


def _to_array(X: Inputs) -> np.ndarray:
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    cells = np.array(X, dtype=object)  # NumPy's own guess would pad every text to the longest, and spell NaN "nan"
    is_numeric = pd.api.types.infer_dtype(cells.ravel(), skipna=False) in ("integer", "floating", "mixed-integer-float")
    return cells.astype(float) if is_numeric else cells


def _spelt_out(values: pd.Series | pd.Index | np.ndarray) -> pa.Array:
    return pa.array([None if gap else str(v) for v, gap in zip(values, pd.isna(values), strict=True)], pa.string())


def _without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Polars stores text as views, which most of Arrow's functions don't take."""
    if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
        return column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column
