"""Columns that are plainly identifiers. They say nothing about new rows, and their order often leaks the label."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.cells.strings import sample
from thinned.data.table import Table

_ALWAYS = {"id", "ids", "uid", "uuid", "guid", "key", "pk", "row", "rowid", "rownames", "unnamed", "identifier"}
_AT_THE_END = {"no", "nr", "num", "number", "numero", "nummer", "#", "code", "ref", "idx", "serial", "sno"}
_ALONE = {"index", "obs", "observation", "record", "case", "sample", "subject", "patient", "customer", "user"}
_TIMES = {"year", "month", "week", "day", "date", "hour", "minute", "second", "time", "period", "step", "cycle"}
_NEARLY_ALL = 0.9
_FEWEST_ROWS = 10
_MOST_COMPARED = 200  # values, in looking for copies of rows


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_like_group(name: str) -> bool:
    """Such as subject, user_id or PatientNo, but not product_code."""
    return is_named_like_id(name) and bool((_ALWAYS | _ALONE).intersection(_words(name)))


def is_named_like_id(name: str) -> bool:
    """Such as customer_id, PolicyNumber or S.No, but not day_number, which orders the rows."""
    words = _words(name)
    if not words:
        return not name.strip()
    if _TIMES.intersection(words):
        return False
    return bool(_ALWAYS.intersection(words)) or words[-1] in _AT_THE_END or " ".join(words) in _ALONE


def is_numbered_id(table: Table, j: int, numbers: np.ndarray) -> bool:
    """Only its name tells an ID from a year or a day counter, which are among the best of inputs."""
    name = table.label(j)
    is_named = is_named_like_id(name)
    if name in ("column1", "Unnamed: 0") and len(numbers) >= _FEWEST_ROWS and _are_row_numbers(numbers):
        return True
    if not (is_named or name.lower().endswith("id")):
        return False
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or np.isinf(numbers).any() or (numbers % 1).any():
        return False
    is_packed = float(numbers.max()) - float(numbers.min()) < 2 * len(numbers)  # tells "userid" from "paid"
    return (is_named or is_packed) and tells_rows_apart(table, j)


def _are_row_numbers(numbers: np.ndarray) -> bool:
    """From 0 or 1. Where files were joined, they start again now and then."""
    return bool(numbers[0] in (0, 1) and np.mean(np.diff(numbers) == 1) > 0.99)


def tells_rows_apart(table: Table, j: int) -> bool:
    """Whether nearly every row has a value of its own, which it shares at most with its copies."""
    values = table.column(j)
    if are_nearly_distinct(values):
        return True
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    distinct = pc.unique(values).drop_null()
    if len(distinct) < _MOST_COMPARED / 2:
        return False
    chosen = distinct.take(np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_COMPARED)).astype(int))
    rows = np.flatnonzero(pc.is_in(values, chosen).to_numpy(zero_copy_only=False))[: 50 * _MOST_COMPARED]
    cells = [map(repr, table.column(k).take(rows).to_pylist()) for k in range(table.shape[1])]
    return len(pc.unique(values.take(rows))) > _NEARLY_ALL * len(set(zip(*cells, strict=True)))


def are_nearly_distinct(values: pa.Array) -> bool:
    some = sample(values)
    if len(pc.unique(some)) < len(some) / 2:  # spares most columns a full count
        return False
    values = values.filter(pc.invert(pc.is_null(values, nan_is_null=True)))
    return len(values) >= _FEWEST_ROWS and len(pc.unique(values)) > _NEARLY_ALL * len(values)
