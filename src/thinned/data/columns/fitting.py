"""Fitting an encoder to a table. `rules.py` makes the choices."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned._support.types import Inputs
from thinned.data.cells.problems import warn
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.survey import consensus
from thinned.data.columns import drift, scaling
from thinned.data.columns.base import PLAIN, Column, Ignored, Number
from thinned.data.columns.block import Block, check_finite
from thinned.data.columns.category import Category
from thinned.data.columns.date import CYCLES, Date
from thinned.data.columns.encoder import Encoder
from thinned.data.columns.numbers import BINARY, SOFT, Numbers
from thinned.data.columns.rules import CONSTANT, EMPTY, UNWANTED, Fitted, Rules
from thinned.data.names import ColumnTypes, find_columns, listed, resolve_kinds
from thinned.data.table import Table, as_table, read_notes

QUANTILE_ROWS, QUANTILE_CELLS = 50_000, 2**23  # quantiles come from a sample within both bounds


class _Scaled(NamedTuple):
    numbers: Numbers
    non_zeros: float  # in the features of a row, on average
    usual: np.ndarray | None = None


def fit_encoder(X: Inputs, column_types: ColumnTypes | None = None, *, knots: int | None = None) -> Encoder:
    """Fit an encoding of the columns of `X`, on these rows alone.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns), or sequence of n_rows strings
        A pandas or Polars frame, an Arrow table, a dict of columns, a list of dicts, an array or a sparse matrix.
    column_types : mapping of str or int to str, default=None
        From a column's name or position to "number", "category", "date", "text" or "ignore". The kinds of the other
        columns are inferred.
    knots : int, default=None
        Hat functions for each numeric column: 0 for none, or at least 2. None chooses by the table's size.

    Returns
    -------
    Encoder
        The fitted encoder.

    Warns
    -----
    DataWarning
        If a column that varies is left out.

    Examples
    --------
    >>> from thinned.data import fit_encoder
    >>> encoder = fit_encoder({"age": [25, 40, 61], "zone": [1, 2, 1]}, column_types={"zone": "category"}, knots=0)
    >>> encoder.describe()
    [('age', 'number', 'scaled'), ('zone', 'category', 'one-hot, 2 values')]
    """
    return fit_by_rules(X, column_types, knots, Rules())


def fit_by_rules(
    X: Inputs, column_types: ColumnTypes | None, knots: int | None, rules: Rules, outcomes: np.ndarray | None = None
) -> Encoder:
    """`outcomes` are numbers that stand for the targets, of shape (rows, any). They tell which columns are codes."""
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
    kinds |= (asked := resolve_kinds(column_types or {}, table.names, table.shape[1]))

    idf: dict[int, np.ndarray] = {}
    if table.matrix is not None and set(kinds.values()) <= {"number", "ignore"}:
        columns: list[Column] = [UNWANTED if kinds.get(j) == "ignore" else PLAIN for j in range(table.shape[1])]
        block = Block(table.matrix, np.flatnonzero([column is PLAIN for column in columns]), table.shape[0])
    elif sparse.issparse(table.matrix) and table.shape[1] >= scaling.MANY_COLUMNS:
        raise ValueError("the columns of a wide sparse matrix can only be of kind 'number' or 'ignore'")
    else:
        spellings = {j: Spelling.from_json(note["spelling"]) for j, note in notes.items()}
        fitted = _fit_columns(table, kinds, spellings, rules)
        columns = [each.column for each in fitted]
        parts = [part for each in fitted for part in each.numbers]
        idf = {j: each.idf for j, each in enumerate(fitted) if each.idf is not None}
        block = Block(parts, np.arange(len(parts)), table.shape[0])
    numbers, non_zeros, usual = _scale_numbers(table, columns, block, knots, rules, outcomes, set(asked))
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
        if Ignored(reason) not in (CONSTANT, EMPTY, UNWANTED):
            subject = f"column {names[0]!r} is" if len(names) == 1 else f"columns {listed(names)} are"
            warn(f"{subject} left out ({reason}); see column_types, or --column NAME=KIND")


def _fit_columns(
    table: Table, kinds: Mapping[int, str], spellings: Mapping[int, Spelling], rules: Rules
) -> list[Fitted]:
    table = table._replace(column=cache(table.column))
    surveys = {j: rules.survey(table.column(j)) for j in range(table.shape[1]) if kinds.get(j) != "ignore"}
    common = consensus(surveys.values())
    fitted = [Fitted(UNWANTED)] * table.shape[1]
    for j, found in surveys.items():
        spelling = found.spelling.otherwise(spellings.get(j, common))
        may_be_id = j not in kinds and table.names is not None and len(surveys) > 1
        fitted[j] = rules.fit_column(table, j, found._replace(spelling=spelling), kinds.get(j), may_be_id)
    return fitted


def _scale_numbers(
    table: Table,
    columns: list[Column],
    block: Block,
    knots: int | None,
    rules: Rules,
    outcomes: np.ndarray | None,
    asked: set[int],
) -> _Scaled:
    """Columns that turn out to be constant, or codes, are marked in `columns`. No `asked` one becomes a code."""
    owners = np.repeat(np.arange(len(columns)), [column.n_numbers for column in columns])
    labels = [table.label(j) for j in owners.tolist()]
    if isinstance(block.source, sparse.csr_array) and len(owners) >= scaling.MANY_COLUMNS:
        matrix = block.source if len(owners) == len(columns) else block.source[:, owners]
        check_finite(matrix, labels)
        return _Scaled(rules.scale_sparse(matrix), 0)  # sparse stays sparse

    extent = scaling.measure((values for _, values in block.chunks(labels)), (block.n_rows, len(owners)))
    has_dates = any(isinstance(column, Date) for column in columns)
    if not has_dates and (keeping_zeros := rules.scale_keeping_zeros(extent, block, labels)):
        return _Scaled(keeping_zeros, extent.density.sum())

    leads = np.diff(owners, prepend=-1) > 0  # false for the cyclic parts of a date
    is_flat = extent.high <= extent.low
    is_empty = extent.gaps == 1
    for k in np.flatnonzero(leads & rules.says_nothing(extent)):
        column = columns[owners[k]]
        if not rules.expects_more:
            columns[owners[k]] = EMPTY if is_empty[k] else CONSTANT
        elif isinstance(column, Number):
            columns[owners[k]] = replace(column, awaits_scale=True)
    kept = np.array([not isinstance(columns[j], Ignored) for j in owners], bool)
    is_date = np.array([isinstance(columns[j], Date) for j in owners], bool)
    low = np.where(is_empty, 0, extent.low)
    step = np.where(is_date & leads, CYCLES["year"], np.maximum(np.abs(low), 1))
    extent = extent._replace(low=low, high=np.where(is_flat, low + step, extent.high)).take(kept)

    size = min(QUANTILE_ROWS, max(QUANTILE_CELLS // max(len(owners), 1), 1000))
    rows = block._replace(picked=block.picked[kept]).sample(size)
    knots = scaling.default_knots(block.n_rows, int(kept.sum()), rules.for_ramps) if knots is None else knots
    are_codes = np.zeros(rows.shape[1], bool)
    if knots and outcomes is not None and len(outcomes) == block.n_rows:
        outcomes = outcomes[block.sampled(size)]
        for i, j in enumerate(owners[kept]):
            if isinstance(number := columns[j], Number) and j not in asked and rules.is_code(rows[:, i], outcomes):
                are_codes[i], columns[j] = True, replace(number, is_code=True)
    numbers = scaling.fit_robust(rows, extent, knots, ~leads[kept], are_codes)
    if rules.expects_more:  # a third value may yet come
        numbers.squash[numbers.squash == BINARY] = SOFT
    non_zeros = np.where(numbers.squash == BINARY, extent.density, np.where(numbers.n_knots > 0, 3, 1)).sum()
    # Later dates are to be expected, and so is anything after a first chunk.
    return _Scaled(numbers, non_zeros, None if rules.expects_more else drift.usual_ranges(rows, ~is_date[kept]))
