"""The fitted encoder: any table in, a float32 matrix out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse

from thinned._support import spill
from thinned._support.csr import Lists, gathered, row_spans, stacked
from thinned._support.types import Arrays, Inputs, Json
from thinned.data.columns import drift, stored
from thinned.data.columns.base import Column, Ignored, Number
from thinned.data.columns.block import Block, check_finite
from thinned.data.columns.category import Category
from thinned.data.columns.numbers import SOFT, Numbers, encode_rows, scatter_rows, soften
from thinned.data.columns.text import Text
from thinned.data.names import match_columns
from thinned.data.table import Table, as_table


class Encoder:
    """A fitted encoding of a table's columns. It is made by `fit_encoder`, and never changed afterwards.

    The features are those of the numbers and dates, then of the categories, then of the texts.

    Attributes
    ----------
    feature_names : tuple of str, or None
        The names of the input columns, if they had any.
    n_features : int
        The number of input columns.
    width : int
        The number of encoded features.
    output_columns : ndarray of shape (width,)
        The input column that each feature comes from.
    is_sparse : bool
        Whether `transform` returns CSR.
    has_text : bool
        Whether any column is free text.

    Examples
    --------
    >>> from thinned.data import fit_encoder
    >>> encoder = fit_encoder({"colour": ["red", "blue", "red"]})
    >>> encoder.transform({"colour": ["blue", "RED"]})
    array([[1., 0.],
           [0., 1.]], dtype=float32)
    """

    def __init__(
        self,
        feature_names: Sequence[str] | None,
        columns: Sequence[Column],
        numbers: Numbers,
        idf: Mapping[int, np.ndarray],
        is_sparse: bool,
        usual: np.ndarray | None,
    ) -> None:
        self.feature_names = None if feature_names is None else tuple(feature_names)
        self.columns, self.numbers, self.idf = tuple(columns), numbers, dict(idf)
        self.n_features = len(columns)
        self.has_text = bool(idf)
        self.is_sparse = is_sparse or self.has_text
        self.usual = usual  # what `drift.usual_ranges` found, if anything

        self._labels = self.feature_names or tuple(f"x{j}" for j in range(len(columns)))
        self._used = [j for j, column in enumerate(columns) if not isinstance(column, Ignored)]
        self.n_used = len(self._used)
        self._in_place = {j: j for j in self._used}
        self._categories = {j: column for j, column in enumerate(columns) if isinstance(column, Category)}
        self._texts = {j: column for j, column in enumerate(columns) if isinstance(column, Text)}
        self._only_numbers = all(isinstance(columns[j], Number) for j in self._used)
        self._only_rescales = self._only_numbers and numbers.keeps_zeros
        self._numeric = np.repeat(np.arange(len(columns)), [column.n_numbers for column in columns])
        are_codes = [isinstance(column, Number) and column.is_code for column in columns]
        self.are_codes = np.array(are_codes, bool)[self._numeric]  # for each of the numbers
        self._numeric_labels = [self._labels[j] for j in self._numeric]

        parts = [np.repeat(self._numeric, numbers.widths)]
        self._first_feature = {}
        for j, category in self._categories.items():
            self._first_feature[j] = sum(map(len, parts))
            parts.append(np.full(category.width, j))
        self._width_before_text = sum(map(len, parts))
        parts += [np.full(len(text.levels), j) for j, text in self._texts.items()]
        self.output_columns = np.concatenate(parts)
        self.width = len(self.output_columns)

    def transform(self, X: Inputs) -> np.ndarray | sparse.csr_array:
        """Encode rows.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or sequence of n_rows strings
            In any form that `fit_encoder` takes. Columns that have names are found by them.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n_rows, width)
            Of float32: canonical CSR if `is_sparse`, and otherwise C-contiguous.
        """
        table = as_table(X)
        n_rows = table.shape[0]
        at = self.locate(table.names, table.shape[1])
        if n_rows == 0:
            return (sparse.csr_array if self.is_sparse else np.zeros)((0, self.width), dtype=np.float32)
        if self._only_rescales and sparse.issparse(table.matrix):
            return self._rescale(table.matrix)
        listed = self._list_rows(table, at)
        if not self.is_sparse:
            dense, start = spill.zeros((n_rows, self.width), np.float32), 0
            for ends, indices, data in listed:
                scatter_rows(ends, indices, data, dense[start : start + len(ends)])
                start += len(ends)
            return dense
        parts = [gathered(listed, (n_rows, self._width_before_text))] if self._width_before_text else []
        parts += [text.tf_idf(table.column(at[j]), self._labels[j], self.idf[j]) for j, text in self._texts.items()]
        return _side_by_side(parts, (n_rows, self.width))

    def locate(self, names: Sequence[str] | None, n_columns: int) -> Mapping[int, int]:
        """Where each column that the encoder uses lies in a table with these columns."""
        found = match_columns(self.feature_names, self.n_features, self._used, names, n_columns)
        return self._in_place if found is self._used else dict(zip(self._used, found, strict=True))

    def extended(self, X: Inputs) -> Encoder:
        """An encoder of the same width that also knows what is new in these rows, as far as room was kept for it."""
        waiting = [j for j in self._used if getattr(self.columns[j], "awaits_scale", False)]
        roomy = {j: category for j, category in self._categories.items() if category.n_spare}
        if not (waiting or roomy):
            return self
        table = as_table(X)
        columns, scale = list(self.columns), self.numbers.scale.copy()
        at = self.locate(table.names, table.shape[1])
        for j, category in roomy.items():
            columns[j] = category.extended(table.column(at[j]))
        for j in waiting:
            k = np.searchsorted(self._numeric, j)
            distances = np.abs(columns[j].numbers(table.column(at[j]), self._labels[j])[0] - self.numbers.centre[k])
            if len(distances := distances[(distances > 0) & np.isfinite(distances)]):
                scale[k], columns[j] = np.median(distances), Number(spelling=columns[j].spelling)
        if all(new is old for new, old in zip(columns, self.columns, strict=True)):
            return self
        numbers = self.numbers._replace(scale=scale)
        return Encoder(self.feature_names, columns, numbers, self.idf, self.is_sparse, self.usual)

    def describe(self) -> list[tuple[str, str, str]]:
        """Say what is done with each input column.

        Returns
        -------
        list of (str, str, str)
            Each column's name, its kind, and a note on its encoding.
        """
        return [(self._labels[j], column.kind, self._note(j)) for j, column in enumerate(self.columns)]

    def state(self) -> tuple[Json, Arrays]:
        """Everything fitted: a dict for JSON, and arrays."""
        names = None if self.feature_names is None else list(self.feature_names)
        meta = {"feature_names": names, "n_features": self.n_features, "is_sparse": self.is_sparse}
        arrays = self.numbers._asdict() | {f"idf.{j}": idf for j, idf in self.idf.items()}
        return meta | stored.to_json(self.columns), arrays if self.usual is None else arrays | {"usual": self.usual}

    @classmethod
    def from_state(cls, meta: Json, arrays: Mapping[str, np.ndarray]) -> Encoder:
        """The inverse of `state`. It checks everything, since the kernels trust the arrays."""
        try:
            names, n_features = meta["feature_names"], meta["n_features"]
            numbers = Numbers(*(np.array(arrays[name], order="C") for name in Numbers._fields))
            if not 0 < n_features <= len(meta["columns"]) + len(numbers.scale):
                raise ValueError(f"{n_features} columns are declared, but not described")
            if names is not None and [type(name) for name in names] != [str] * n_features:
                raise ValueError("the names don't match the columns")
            columns = stored.from_json(meta)
            numbers.validate(sum(column.n_numbers for column in columns))
            sizes = {j: len(column.levels) for j, column in enumerate(columns) if isinstance(column, Text)}
            idf = {j: np.array(arrays[f"idf.{j}"], float) for j in sizes}
            if not all(w.shape == (sizes[j],) and (np.isfinite(w) & (w > 0)).all() for j, w in idf.items()):
                raise ValueError("the word weights don't match the vocabulary")
            usual = np.array(arrays["usual"], float) if "usual" in arrays else None
            if usual is not None and usual.shape != (len(numbers.scale), 3):
                raise ValueError("the usual ranges don't match the columns")
            return cls(names, columns, numbers, idf, bool(meta["is_sparse"]), usual)
        except KeyError as error:
            raise ValueError(f"the encoder's state lacks {error}") from error
        except (TypeError, ValueError) as error:
            raise ValueError(f"the encoder's state is invalid: {error}") from error

    def _note(self, j: int) -> str:
        note = self.columns[j].describe()
        if not isinstance(self.columns[j], Number):
            return note
        return ", ".join(filter(None, [note, self.numbers.note(int(np.searchsorted(self._numeric, j)))]))

    def _rescale(self, matrix: sparse.csr_array) -> np.ndarray | sparse.csr_array:
        """What the kernel would give, without spreading out the zeros."""
        matrix = matrix if len(self._numeric) == self.n_features else matrix[:, self._numeric]
        check_finite(matrix, self._numeric_labels)
        z = matrix.data / self.numbers.scale[matrix.indices]
        data = (soften(z) if self.numbers.squash[0] == SOFT else np.clip(z, -1e6, 1e6)).astype(np.float32)
        np.nan_to_num(data, copy=False)
        scaled = sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
        scaled.eliminate_zeros()
        return scaled if self.is_sparse else scaled.toarray()

    def _list_rows(self, table: Table, at: Mapping[int, int]) -> Iterator[Lists]:
        n_rows = table.shape[0]
        if self._only_numbers and table.matrix is not None:
            block = Block(table.matrix, self._numeric, n_rows)
        else:
            numeric = (j for j in self._used if self.columns[j].n_numbers)
            parts = [part for j in numeric for part in self.columns[j].numbers(table.column(at[j]), self._labels[j])]
            block = Block(parts, np.arange(len(parts)), n_rows)
        ones = spill.zeros((len(self._categories), n_rows), np.int32)
        for k, (j, category) in enumerate(self._categories.items()):
            ones[k] = category.features(table.column(at[j]), self._labels[j], self._first_feature[j])

        for rows, values in block.chunks(self._numeric_labels):
            room = 3 * values.size + len(values) * len(ones)
            ends, indices, data = np.empty(len(values), np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
            encode_rows(values, self.numbers, ones[:, rows].T.copy(), ends, indices, data)
            yield ends, indices[: ends[-1]], data[: ends[-1]]
        if self.usual is not None and n_rows >= drift.FEWEST_ROWS:
            drift.check_numbers(self._numeric_labels, block.sample(drift.SAMPLED_ROWS), self.usual)


def _side_by_side(parts: Sequence[sparse.csr_array], shape: tuple[int, int]) -> sparse.csr_array:
    if len(parts) == 1:
        return parts[0]
    spans = [*row_spans(max(parts, key=lambda part: part.nnz))]
    if len(spans) == 1:
        return sparse.hstack(parts, format="csr")
    return stacked((sparse.hstack([part[rows] for part in parts], format="csr") for rows in spans), shape)
