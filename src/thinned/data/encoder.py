"""The fitted encoder: any table in, a float32 matrix out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from thinned.data import categories, dates, parsing, text
from thinned.data.columns import PLAIN, Block, Column, check_finite
from thinned.data.numbers import Numbers, encode_rows, scatter_rows
from thinned.data.table import Table, as_table, find_columns

Listed = tuple[slice, np.ndarray, np.ndarray, np.ndarray]  # some rows; where each ends; their features and values


class Encoder:
    """Made by `fit_encoder`, and never changed afterwards.

    The features are those of the numbers and dates, then of the categories, then of the texts.

    Attributes
    ----------
    feature_names : tuple of str, or None
        Names of the input columns.
    n_features, width : int
        Number of input columns, and of encoded features.
    output_columns : ndarray of shape (width,)
        The input column that each feature comes from.
    is_sparse, has_text : bool
        Whether `transform` returns CSR, and whether any column is free text.
    """

    def __init__(
        self,
        feature_names: Sequence[str] | None,
        columns: Sequence[Column],
        numbers: Numbers,
        idf: Mapping[int, np.ndarray],
        is_sparse: bool,
    ) -> None:
        self.feature_names = None if feature_names is None else tuple(feature_names)
        self.columns, self.numbers, self.idf = tuple(columns), numbers, dict(idf)
        self.n_features, self.has_text, self.is_sparse = len(columns), bool(idf), is_sparse or bool(idf)

        self._labels = self.feature_names or tuple(f"x{j}" for j in range(len(columns)))
        self._used = [j for j, column in enumerate(columns) if column.kind != "ignore"]
        self._only_numbers = all(columns[j].kind == "number" for j in self._used)
        self._numeric = np.repeat(np.arange(len(columns)), [column.n_numbers for column in columns])
        self._numeric_labels = [self._labels[j] for j in self._numeric]
        self._words = {j: {word: k for k, word in enumerate(columns[j].levels)} for j in sorted(idf)}

        parts = [np.repeat(self._numeric, numbers.widths)]
        self._first_feature = {}
        for j in self._used:
            if columns[j].kind == "category":
                self._first_feature[j] = sum(map(len, parts))
                parts.append(np.full(columns[j].n_levels, j))
        self._width_before_text = sum(map(len, parts))
        self.output_columns = np.concatenate(parts + [np.full(columns[j].n_levels, j) for j in self._words])
        self.width = len(self.output_columns)

    def transform(self, X: Any) -> np.ndarray | sparse.csr_array:
        """Encode rows, as a C-contiguous array or a canonical CSR array of float32."""
        table = as_table(X)
        n_rows, at = table.shape[0], self.locate(table.names, table.shape[1])
        if n_rows == 0:
            return (sparse.csr_array if self.is_sparse else np.zeros)((0, self.width), dtype=np.float32)
        if self._only_numbers and self.numbers.keeps_zeros and sparse.issparse(table.matrix):
            return self._rescale(table.matrix)
        listed = self._list_rows(table, at)
        if not self.is_sparse:
            dense = np.zeros((n_rows, self.width), np.float32)
            for rows, ends, indices, data in listed:
                scatter_rows(ends, indices, data, dense[rows])
            return dense
        parts = [_gather(listed, (n_rows, self._width_before_text))] if self._width_before_text else []
        parts += [text.tf_idf(table.column(at[j]), words, self.idf[j]) for j, words in self._words.items()]
        return parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")

    def locate(self, names: Sequence[str] | None, n_columns: int) -> Mapping[int, int] | range:
        """Where each column that the encoder uses lies in a table with these columns."""
        if names is not None and self.feature_names is not None:
            wanted = [self.feature_names[j] for j in self._used]
            return dict(zip(self._used, find_columns(wanted, names), strict=True))
        if n_columns != self.n_features:
            raise ValueError(f"X has {n_columns} features, but the model is expecting {self.n_features} features")
        return range(n_columns)

    def describe(self) -> list[tuple[str, str, str]]:
        """The name and kind of each input column, and what is done with it."""
        return [(self._labels[j], column.kind, self._note(j)) for j, column in enumerate(self.columns)]

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Everything fitted: a dict for JSON, and arrays."""
        meta = {
            "feature_names": None if self.feature_names is None else list(self.feature_names),
            "n_features": self.n_features,
            "is_sparse": self.is_sparse,
            "columns": {str(j): column._asdict() for j, column in enumerate(self.columns) if column != PLAIN},
        }
        return meta, self.numbers._asdict() | {f"idf.{j}": idf for j, idf in self.idf.items()}

    @classmethod
    def from_state(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Encoder":
        """The inverse of `state`. It checks everything, since the kernels trust the arrays."""
        try:
            names, n_features, stored = meta["feature_names"], meta["n_features"], meta["columns"]
            numbers = Numbers(*(np.array(arrays[name], order="C") for name in Numbers._fields))
            if not 0 < n_features <= len(stored) + len(numbers.scale):
                raise ValueError(f"{n_features} columns are declared, but not described")
            if names is not None and [type(name) for name in names] != [str] * n_features:
                raise ValueError("the names don't match the columns")
            columns = [Column.from_json(stored[str(j)]) if str(j) in stored else PLAIN for j in range(n_features)]
            numbers.validate(sum(column.n_numbers for column in columns))
            idf = {j: np.array(arrays[f"idf.{j}"], float) for j, column in enumerate(columns) if column.kind == "text"}
            if not all(w.shape == (columns[j].n_levels,) and (np.isfinite(w) & (w > 0)).all() for j, w in idf.items()):
                raise ValueError("the word weights don't match the vocabulary")
            return cls(names, columns, numbers, idf, bool(meta["is_sparse"]))
        except KeyError as error:
            raise ValueError(f"the encoder's state lacks {error}") from error
        except (TypeError, ValueError) as error:
            raise ValueError(f"the encoder's state is invalid: {error}") from error

    def _note(self, j: int) -> str:
        column = self.columns[j]
        if column.kind == "number":
            return self.numbers.note(int(np.searchsorted(self._numeric, j)))
        if column.kind == "date":
            return ", ".join(["trend", *(f"time of {cycle}" for cycle in column.cycles)])
        if column.kind == "category":
            pool = f", rare ones pooled ({column.pooled:.1%} of rows)" if column.pooled else ""
            return f"one-hot, {len(column.levels)} values{pool}"
        return f"tf-idf, {len(column.levels)} words" if column.kind == "text" else column.note

    def _rescale(self, matrix: sparse.csr_array) -> np.ndarray | sparse.csr_array:
        matrix = matrix if len(self._numeric) == self.n_features else matrix[:, self._numeric]
        check_finite(matrix, self._numeric_labels)
        data = np.clip(matrix.data / self.numbers.scale[matrix.indices], -1e6, 1e6).astype(np.float32)
        scaled = sparse.csr_array(
            (np.nan_to_num(data, copy=False), matrix.indices.copy(), matrix.indptr.copy()), matrix.shape
        )
        scaled.eliminate_zeros()
        return scaled if self.is_sparse else scaled.toarray()

    def _list_rows(self, table: Table, at: Mapping[int, int] | range) -> Iterator[Listed]:
        n_rows = table.shape[0]
        if self._only_numbers and table.matrix is not None:
            block = Block(table.matrix, self._numeric, n_rows)
        else:
            parts = [part for j in self._used for part in self._parse(table, at[j], j)]
            block = Block(parts, np.arange(len(parts)), n_rows)
        ones = np.empty((len(self._first_feature), n_rows), np.int32)
        for k, (j, first) in enumerate(self._first_feature.items()):
            column = self.columns[j]
            ones[k] = categories.to_features(table.column(at[j]), self._labels[j], column.levels, column.pooled, first)

        for rows, values in block.chunks(self._numeric_labels):
            room = 3 * values.size + len(values) * len(ones)
            ends, indices, data = np.empty(len(values), np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
            encode_rows(values, self.numbers, ones[:, rows].T.copy(), ends, indices, data)
            yield rows, ends, indices[: ends[-1]], data[: ends[-1]]

    def _parse(self, table: Table, position: int, j: int) -> list[np.ndarray]:
        column = self.columns[j]
        if column.kind == "date":
            seconds = parsing.to_seconds(table.column(position), self._labels[j], column.spelling)
            return dates.expand(seconds, column.cycles)
        if column.kind == "number":
            spelling = column.spelling.otherwise(parsing.Spelling("."))
            return [parsing.to_numbers(table.column(position), self._labels[j], spelling)]
        return []


def _gather(listed: Iterator[Listed], shape: tuple[int, int]) -> sparse.csr_array:
    """Join chunks of rows. Guessing the total from the first takes half the memory of concatenating at the end."""
    indptr, all_indices, all_data = np.zeros(shape[0] + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
    for rows, ends, indices, data in listed:
        start = int(indptr[rows.start])
        stop = start + len(data)
        if stop > len(all_data):
            room = stop + int(1.25 * stop * (shape[0] / rows.stop - 1))  # pages that stay unwritten cost nothing
            all_indices, all_data = _enlarged(all_indices[:start], room), _enlarged(all_data[:start], room)
        indptr[rows.start + 1 : rows.stop + 1] = start + ends
        all_indices[start:stop], all_data[start:stop] = indices, data
    all_data, all_indices = all_data[: indptr[-1]], all_indices[: indptr[-1]]
    return sparse.csr_array((all_data, all_indices, indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr), shape)


def _enlarged(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger
