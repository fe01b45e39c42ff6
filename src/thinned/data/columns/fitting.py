"""Deciding what each column is, and fitting its encoding."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from thinned.data.cells.dates import to_seconds
from thinned.data.cells.problems import Place, warn
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import sample
from thinned.data.cells.survey import Survey, consensus, survey
from thinned.data.columns import drift, identifiers, scaling
from thinned.data.columns.base import PLAIN, Column, Ignored, Number
from thinned.data.columns.block import Block, check_finite
from thinned.data.columns.category import FEW_LEVELS, GAP, LARGE_POOL, MOST_SINGLE_LEVELS, Category, count_levels
from thinned.data.columns.date import CYCLES, Date
from thinned.data.columns.encoder import Encoder
from thinned.data.columns.numbers import BINARY, SOFT, Numbers
from thinned.data.columns.text import Text, is_prose, share_words
from thinned.data.names import find_columns, listed, resolve_kinds
from thinned.data.table import Table, as_table, read_notes

QUANTILE_ROWS, QUANTILE_CELLS = 50_000, 2**23  # quantiles come from a sample within both bounds
_SPARE_LEVELS = 32
# A column is left out in silence only for these reasons.
_CONSTANT, _EMPTY, _UNWANTED = Ignored("constant"), Ignored("empty"), Ignored("as asked")
_ID = Ignored("an ID: nearly every row has its own value")


class _Fitted(NamedTuple):
    column: Column
    numbers: list[np.ndarray] | None = None  # what `column.numbers` would give
    idf: np.ndarray | None = None


class _Scaled(NamedTuple):
    numbers: Numbers
    non_zeros: float  # in the features of a row, on average
    usual: np.ndarray | None = None


def fit_encoder(
    X: Any, column_types: Mapping[Any, str] | None = None, *, knots: int | None = None, expects_more: bool = False
) -> Encoder:
    """Fit an encoding of the columns of ``X``, on these rows alone.

    A column that varies but is left out gets a `DataWarning`.

    Parameters
    ----------
    X : frame, Arrow table, list of dicts, 2-D array, sparse matrix, or sequence of strings
    column_types : mapping from name or position to "number", "category", "date", "text" or "ignore", optional
        Overrides what would be inferred.
    knots : int, optional
        Hat functions per numeric column: 0 for none, None for a rule of size.
    expects_more : bool, default=False
        These rows are only the first chunk. Constant columns are then kept, and categories have room for new
        values, for `Encoder.extended` to fill.

    Returns
    -------
    Encoder
    """
    if knots is not None and not (knots == 0 or knots >= 2):
        raise ValueError(f"knots must be 0 or at least 2, got {knots}")
    table = as_table(X)
    for size, what in zip(table.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what} (shape={table.shape}) while a minimum of 1 is required.")
    if table.names is not None:
        find_columns(table.names, table.names)  # refuses repeated names
    learnt = read_notes(X)
    notes = {j: learnt[name] for j, name in enumerate(table.names or ()) if name in learnt}
    kinds = {j: note["kind"] for j, note in notes.items() if note["kind"]} | ({0: "text"} if table.is_texts else {})
    kinds |= resolve_kinds(column_types or {}, table.names, table.shape[1])

    idf: dict[int, np.ndarray] = {}
    if table.matrix is not None and set(kinds.values()) <= {"number", "ignore"}:
        columns: list[Column] = [_UNWANTED if kinds.get(j) == "ignore" else PLAIN for j in range(table.shape[1])]
        block = Block(table.matrix, np.flatnonzero([column is PLAIN for column in columns]), table.shape[0])
    elif sparse.issparse(table.matrix) and table.shape[1] >= scaling.WIDE:
        raise ValueError("the columns of a wide sparse matrix can only be of kind 'number' or 'ignore'")
    else:
        spellings = {j: Spelling.from_json(note["spelling"]) for j, note in notes.items()}
        fitted = _fit_columns(table, kinds, spellings, expects_more)
        columns, parts = [each.column for each in fitted], [part for each in fitted for part in each.numbers or ()]
        idf = {j: each.idf for j, each in enumerate(fitted) if each.idf is not None}
        block = Block(parts, np.arange(len(parts)), table.shape[0])
    numbers, non_zeros, usual = _scale_numbers(table, columns, block, knots, expects_more)
    _report_ignored(table, columns)

    one_hot = [column.width for column in columns if isinstance(column, Category)]
    is_sparse = 2 * (non_zeros + len(one_hot)) + 1 < numbers.widths.sum() + sum(one_hot)  # CSR: two words per entry
    return Encoder(table.names, columns, numbers, idf, bool(is_sparse), usual)


def _report_ignored(table: Table, columns: list[Column]) -> None:
    names_by_reason: dict[str, list[str]] = {}
    for j, column in enumerate(columns):
        if isinstance(column, Ignored):
            names_by_reason.setdefault(column.note, []).append(table.label(j))
    if sum(map(len, names_by_reason.values())) == len(columns):
        reasons = "; ".join(f"{table.label(j)}: {column.describe()}" for j, column in enumerate(columns[:10]))
        raise ValueError(f"no column can be learnt from in these {table.shape[0]} sample(s) ({reasons})")
    for reason, names in names_by_reason.items():
        if Ignored(reason) not in (_CONSTANT, _EMPTY, _UNWANTED):
            subject = f"column {names[0]!r} is" if len(names) == 1 else f"columns {listed(names)} are"
            warn(f"{subject} left out ({reason}); see column_types, or --column NAME=KIND")


def _fit_columns(
    table: Table, kinds: Mapping[int, str], spellings: Mapping[int, Spelling], expects_more: bool
) -> list[_Fitted]:
    arrays = {j: table.column(j) for j in range(table.shape[1]) if kinds.get(j) != "ignore"}
    surveys = {j: survey(values) for j, values in arrays.items()}
    common = consensus(surveys.values())
    fitted = [_Fitted(_UNWANTED)] * table.shape[1]
    for j, values in arrays.items():
        found = Survey(surveys[j].kind, surveys[j].spelling.otherwise(spellings.get(j, common)))
        may_be_id = j not in kinds and table.names is not None and len(arrays) > 1
        fitted[j] = _fit_column(table, j, values, kinds.get(j), found, may_be_id, _SPARE_LEVELS * expects_more)
    return fitted


def _fit_column(
    table: Table, j: int, values: pa.Array, asked: str | None, found: Survey, may_be_id: bool, n_spare: int
) -> _Fitted:
    name, kind = table.label(j), asked or found.kind
    if values.null_count == len(values) and not n_spare:
        return _Fitted(_EMPTY)
    if found.kind == "other":
        return _Fitted(Ignored(f"values of type {values.type} are not supported"))
    if kind == "number":
        decimal = "," if found.spelling.decimal == "," else None
        number = Number(spelling=found.spelling._replace(decimal=decimal, day_first=None))
        (parsed,) = number.numbers(values, name)
        return _Fitted(_ID) if may_be_id and identifiers.is_numbered_id(table, j, parsed) else _Fitted(number, [parsed])
    if kind == "date":
        seconds = to_seconds(values, found.spelling, Place(name))
        date = Date.fit(seconds, found.spelling)
        return _Fitted(date, date.expand(seconds))
    if kind == "text":
        return _fit_text(values)
    if kind == "category":
        return _fit_category(values, n_spare)
    if may_be_id and identifiers.is_named_like_id(name) and identifiers.tells_rows_apart(table, j):
        return _Fitted(_ID)
    return _fit_words(values, n_spare)


def _fit_words(values: pa.Array, n_spare: int) -> _Fitted:
    """Strings are categories if most of them recur, and otherwise text if their words do."""
    some = sample(values).to_pylist()
    if is_prose(some):
        return _fit_text(values)
    if len(some) > FEW_LEVELS and identifiers.are_nearly_distinct(values) and share_words(some):
        return _fit_text(values)
    if len(set(some)) > MOST_SINGLE_LEVELS and identifiers.are_nearly_distinct(values):
        return _Fitted(_ID)
    fitted = _fit_category(values, n_spare)
    pooled = fitted.column.pooled if isinstance(fitted.column, Category) else 0
    return _fit_text(values) if pooled > LARGE_POOL and share_words(some) else fitted


def _fit_text(values: pa.Array) -> _Fitted:
    text, idf = Text.fit(values)
    return _Fitted(text, idf=idf) if text.levels else _Fitted(Ignored("no word recurs"))


def _fit_category(values: pa.Array, n_spare: int) -> _Fitted:
    counts = count_levels(values)
    if len(counts) == 1 and not n_spare:
        return _Fitted(_EMPTY if GAP in counts else _CONSTANT)
    category = Category.fit(counts, n_spare)
    return _Fitted(category if category.levels else Ignored("no value recurs"))


def _scale_numbers(table: Table, columns: list[Column], block: Block, knots: int | None, expects_more: bool) -> _Scaled:
    """Columns that turn out to be constant are marked as such in `columns`."""
    owners = np.repeat(np.arange(len(columns)), [column.n_numbers for column in columns])
    labels = [table.label(j) for j in owners.tolist()]
    if sparse.issparse(block.source) and len(owners) >= scaling.WIDE:
        matrix = block.source if len(owners) == len(columns) else block.source[:, owners]
        check_finite(matrix, labels)
        return _Scaled(scaling.fit_sparse(matrix), 0)  # sparse stays sparse

    extent = scaling.measure((values for _, values in block.chunks(labels)), (block.n_rows, len(owners)))
    if not any(isinstance(column, Date) for column in columns):
        if scaling.is_mostly_zeros(extent):
            matrix = sparse.vstack([sparse.csr_array(values) for _, values in block.chunks(labels)], format="csr")
            return _Scaled(scaling.fit_sparse(matrix), extent.density.sum())
        if scaling.are_pixels(extent, block):
            return _Scaled(scaling.fit_linear(np.maximum(-extent.low, extent.high).clip(0)), extent.density.sum())

    leads = np.diff(owners, prepend=-1) > 0  # false for the cyclic parts of a date
    is_flat = extent.high <= extent.low
    is_empty = extent.gaps == 1
    says_nothing = leads & is_flat & (is_empty | (extent.gaps == 0))  # one value or a gap are two values
    for k in np.flatnonzero(says_nothing):
        column = columns[owners[k]]
        if not expects_more:
            columns[owners[k]] = _EMPTY if is_empty[k] else _CONSTANT
        elif isinstance(column, Number):
            columns[owners[k]] = replace(column, awaits_scale=True)
    kept = np.array([not isinstance(columns[j], Ignored) for j in owners], bool)
    is_date = np.array([isinstance(columns[j], Date) for j in owners], bool)
    low = np.where(is_empty, 0, extent.low)
    step = np.where(is_date & leads, CYCLES["year"], np.maximum(np.abs(low), 1))
    extent = extent._replace(low=low, high=np.where(is_flat, low + step, extent.high)).take(kept)

    size = min(QUANTILE_ROWS, max(QUANTILE_CELLS // max(len(owners), 1), 1000))
    rows = block._replace(picked=block.picked[kept]).sample(size)
    knots = scaling.default_knots(block.n_rows, int(kept.sum())) if knots is None else knots
    numbers = scaling.fit_robust(rows, extent, knots, bare=~leads[kept])
    if expects_more:  # a third value may yet come
        numbers.squash[numbers.squash == BINARY] = SOFT
    non_zeros = np.where(numbers.squash == BINARY, extent.density, 1 + 2 * (numbers.n_knots > 0)).sum()
    # Later dates are to be expected, and so is anything after a first chunk.
    return _Scaled(numbers, non_zeros, None if expects_more else drift.usual_ranges(rows, ~is_date[kept]))
