"""A target column's labels."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.cells.numbers import read_numbers
from thinned.data.cells.problems import warn
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import GAP_CODES, as_strings, filled_sample, matches
from thinned.data.cells.survey import FEW
from thinned.data.names import fold

type Labels = np.ndarray | pd.Series | pd.DataFrame
MOST_NUMBERED_CLASSES = 20


def are_labels(values: pa.Array, spelling: Spelling) -> bool:
    """Whether text that could be read as numbers should stay as it is written."""
    text = filled_sample(values)
    if len(text) == 0:
        return False
    if matches(text, r"^(true|false|\d{16,})$").mean() > FEW:  # as floats, long IDs would merge
        return True
    is_marked = read_numbers(text, spelling.decimal or ".", spelling.unit).is_marked
    return is_marked.mean() > FEW and len(pc.unique(text)) <= MOST_NUMBERED_CLASSES  # such as <=50K, or 3 stars


def read_labels(values: pa.Array, name: str) -> np.ndarray:
    """Labels as they are written, with None for a gap.

    Letter case counts, unless one spelling is so rare that it must be a slip. A rare "?" or "#N/A" is a gap.
    """
    coded = pc.dictionary_encode(pc.utf8_trim_whitespace(as_strings(values)).fill_null(""))
    rows, written = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    counts = Counter(dict(zip(written, np.bincount(rows).tolist(), strict=True)))
    usual = {fold(label): label for label, _ in reversed(counts.most_common())}
    slips = {label: usual[fold(label)] for label in written if 5 * counts[label] <= counts[usual[fold(label)]]}
    if slips:
        warn(f"in column {name!r}, rare spellings were taken as the usual ones: {slips}")
    rare = min(FEW * len(rows), len(rows) / len(written) / 2)
    gaps = {label for label in written if label.lower() in GAP_CODES and counts[label] <= rare} | {""}
    return np.array([None if label in gaps else slips.get(label, label) for label in written], object)[rows]


def whole_as_integers(y: Labels) -> Labels:
    """An array, a Series or a frame, so that the label 1 isn't written back as 1.0."""
    values = np.asarray(y)
    is_whole = values.dtype.kind == "f" and ((np.abs(values) < 2**53) & (values == np.round(values))).all()
    return y.astype(np.int64) if is_whole else y
