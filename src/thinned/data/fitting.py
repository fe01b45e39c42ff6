"""Deciding what each column is, and fitting its encoding."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from thinned.data import categories, dates, numbers, parsing, text
from thinned.data.columns import PLAIN, Block, Column, check_finite
from thinned.data.encoder import Encoder
from thinned.data.parsing import Spelling
from thinned.data.table import ATTRS_KEY, Table, as_table, find_columns, resolve_kinds

QUANTILE_ROWS, QUANTILE_CELLS = 50_000, 2**23  # quantiles come from a sample within both bounds
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|row|unnamed)(\W|_|$))|[a-z]I[dD]$|^$")
_CONSTANT, _EMPTY, _UNWANTED = (Column("ignore", note) for note in ("constant", "empty", "as asked"))


def fit_encoder(X: Any, column_types: Mapping[Any, str] | None = None, *, knots: int | None = None) -> Encoder:
    """Fit an encoding of the columns of ``X``, on these rows alone.

    Parameters
    ----------
    X : pandas or Polars frame, 2-D array, sparse matrix, or sequence of strings
    column_types : mapping from name or position to "number", "category", "date", "text" or "ignore"
        Overrides what would be inferred.
    knots : int, optional
        Hat functions per numeric column: 0 for none, None for a rule of size.
    """
    if knots is not None and not (knots == 0 or knots >= 2):
        raise ValueError(f"knots must be 0 or at least 2, got {knots}")
    table = as_table(X)
    for size, what in zip(table.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what} (shape={table.shape}) while a minimum of 1 is required.")
    if table.names is not None:
        find_columns(table.names, table.names)  # refuses repeated names
    learnt = getattr(X, "attrs", {}).get(ATTRS_KEY, {})
    notes = {j: learnt[name] for j, name in enumerate(table.names or ()) if name in learnt}
    kinds = {j: note["kind"] for j, note in notes.items() if note["kind"]} | ({0: "text"} if table.is_texts else {})
    kinds |= resolve_kinds(column_types or {}, table.names, table.shape[1])

    if table.matrix is not None and set(kinds.values()) <= {"number", "ignore"}:
        columns = [_UNWANTED if kinds.get(j) == "ignore" else PLAIN for j in range(table.shape[1])]
        block = Block(table.matrix, np.flatnonzero([column is PLAIN for column in columns]), table.shape[0])
        idf: dict[int, np.ndarray] = {}
    elif sparse.issparse(table.matrix) and table.shape[1] >= numbers.WIDE:
        raise ValueError("the columns of a wide sparse matrix can only be of kind 'number' or 'ignore'")
    else:
        columns, block, idf = _fit_columns(table, kinds, {j: Spelling(*note["spelling"]) for j, note in notes.items()})
    fitted, non_zeros = _fit_numbers(table, columns, block, knots)

    if all(column.kind == "ignore" for column in columns):
        reasons = "; ".join(f"{table.label(j)}: {column.note}" for j, column in enumerate(columns[:10]))
        raise ValueError(f"no column can be learnt from in these {table.shape[0]} sample(s) ({reasons})")
    one_hot = [column.n_levels for column in columns if column.kind == "category"]
    is_sparse = 2 * (non_zeros + len(one_hot)) + 1 < fitted.widths.sum() + sum(one_hot)  # CSR: two words per entry
    return Encoder(table.names, columns, fitted, idf, bool(is_sparse))


def _fit_columns(
    table: Table, kinds: Mapping[int, str], spellings: Mapping[int, Spelling]
) -> tuple[list[Column], Block, dict[int, np.ndarray]]:
    arrays = {j: table.column(j) for j in range(table.shape[1]) if kinds.get(j) != "ignore"}
    surveys = {j: parsing.survey(values) for j, values in arrays.items()}
    common = parsing.consensus(surveys.values())
    columns, parts = [_UNWANTED] * table.shape[1], []
    idf: dict[int, np.ndarray] = {}
    for j, values in arrays.items():
        name, kind = table.label(j), kinds.get(j, surveys[j].kind)
        spelling = surveys[j].spelling.otherwise(spellings.get(j, common))
        if values.null_count == len(values):
            columns[j] = _EMPTY
        elif surveys[j].kind == "other":
            columns[j] = Column("ignore", f"values of type {values.type} are not supported")
        elif kind == "number":
            parsed = parsing.to_numbers(values, name, spelling.otherwise(Spelling(".")))
            if j not in kinds and table.names and len(arrays) > 1 and _is_row_number(parsed, name):
                columns[j] = Column("ignore", "an ID: a different whole number in each row")
            else:
                columns[j] = Column(spelling=Spelling(",")) if spelling.decimal == "," else PLAIN
                parts.append(parsed)
        elif kind == "date":
            seconds = parsing.to_seconds(values, name, spelling)
            columns[j] = Column(kind, spelling=spelling, cycles=dates.choose_cycles(seconds))
            parts += dates.expand(seconds, columns[j].cycles)
        elif kind == "text" or (kind == "words" and _is_text(values)):
            words, weights = text.fit_vocabulary(values)
            columns[j] = Column("text", levels=words) if words else Column("ignore", "no recurring words")
            idf |= {j: weights} if words else {}
        elif kind == "words" and _is_identifier(values):
            columns[j] = Column("ignore", "an ID or a name: nearly all values differ")
        else:
            columns[j] = _fit_category(categories.count_levels(values))
    return columns, Block(parts, np.arange(len(parts)), table.shape[0]), idf


def _fit_category(counts: Counter[str]) -> Column:
    if len(counts) == 1:
        return _EMPTY if categories.GAP in counts else _CONSTANT
    levels, pooled = categories.choose_levels(counts)
    return Column("category", levels=levels, pooled=pooled) if levels else Column("ignore", "every value is rare")


def _is_text(values: pa.Array) -> bool:
    some = parsing.sample(values)
    return len(pc.unique(some)) > min(50, len(some) / 2) and text.is_prose(some)


def _is_identifier(values: pa.Array) -> bool:
    some = parsing.sample(values)
    if len(pc.unique(some)) < len(some) / 2:  # spares most columns a full count
        return False
    distinct = len(pc.unique(values))
    return distinct > categories.FEW_LEVELS and distinct > 0.9 * (len(values) - values.null_count)


def _is_row_number(values: np.ndarray, name: str) -> bool:
    """Distinct whole numbers that are named like an ID, or lie too close together to be distinct by chance."""
    head = values[:1000]
    if len(values) < 20 or not np.isfinite(head).all() or (head % 1).any() or len(np.unique(head)) < len(head):
        return False
    is_packed = len(values) >= 50 and float(values.max()) - float(values.min()) < 2 * len(values)
    return bool(is_packed or _ID_NAME.search(name)) and len(np.unique(values)) == len(values)


def _fit_numbers(table: Table, columns: list[Column], block: Block, knots: int | None) -> tuple[numbers.Numbers, float]:
    """Fit the numeric block, and estimate its non-zeros per row. Columns found constant are marked as ignored."""
    owners = np.repeat(np.arange(len(columns)), [column.n_numbers for column in columns])
    labels = [table.label(j) for j in owners.tolist()]
    if sparse.issparse(block.source) and len(owners) >= numbers.WIDE:
        matrix = block.source if len(owners) == len(columns) else block.source[:, owners]
        check_finite(matrix, labels)
        return numbers.fit_linear(numbers.measure_sparse(matrix)), 0  # sparse stays sparse

    extent = numbers.measure((values for _, values in block.chunks(labels)), (block.n_rows, len(owners)))
    if numbers.zeros_matter(extent) and all(column.kind != "date" for column in columns):
        return numbers.fit_linear(extent), extent.density.sum()

    leads = np.diff(owners, prepend=-1) > 0  # false for the cyclic parts of a date
    flat = extent.high <= extent.low
    for k in np.flatnonzero(leads & flat):
        columns[owners[k]] = _CONSTANT if extent.high[k] == extent.low[k] else _EMPTY
    kept = ~np.isin(owners, owners[leads & flat])
    extent = extent._replace(high=np.where(flat, extent.low + 1, extent.high)).take(kept)  # a sine may be constant

    size = min(QUANTILE_ROWS, max(QUANTILE_CELLS // max(len(owners), 1), 1000))
    rows = np.sort(np.random.default_rng(0).choice(block.n_rows, min(size, block.n_rows), replace=False))
    sample = block._replace(picked=block.picked[kept]).rows(rows)
    knots = numbers.default_knots(block.n_rows, int(kept.sum())) if knots is None else knots
    fitted = numbers.fit_robust(sample, extent, knots, bare=~leads[kept])
    return fitted, np.where(fitted.squash == numbers.BINARY, extent.density, 1 + 2 * (fitted.n_knots > 0)).sum()
