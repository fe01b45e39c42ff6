"""Arrow columns as text: tidied, sampled and searched. Columns may be chunked."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.table import is_text

SAMPLE_SIZE = 2000
# What programs write for a missing value, and nobody for an answer.
GAP_CODES = ["nan", "-nan", "nat", "<na>", "null", "?", "\\n"]
GAP_CODES += ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
# Gaps among numbers and dates only: among categories, "None" and "NA" are answers.
GAP_WORDS = [*GAP_CODES, "", "na", "n/a", "n.a.", "none", "missing"]
GAP_WORDS += ["-", "--", "---", "–", "—", ".", "..", "...", ":", "*", "**", "***", "****"]


def as_strings(values: pa.Array) -> pa.Array:
    """A column's values as text, in one piece."""
    text = values if values.type == pa.string() and isinstance(values, pa.Array) else values.cast(pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def tidy(values: pa.Array) -> pa.Array:
    """Text in lower case and without outer spaces, with a null for each word that stands for a gap."""
    text = as_strings(values)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(GAP_WORDS)), None, text)


def sample(values: pa.Array) -> pa.Array:
    """A fixed random choice of a column's values as text, without its nulls."""
    values = values.cast(pa.large_string()) if values.type == pa.string_view() else values  # views lack `take`
    values = values.drop_null() if values.null_count > len(values) / 2 else values
    if len(values) > SAMPLE_SIZE:
        values = values.take(np.sort(np.random.default_rng(0).choice(len(values), SAMPLE_SIZE, replace=False)))
    return as_strings(values).drop_null()


def filled_sample(values: pa.Array) -> pa.Array:
    """Like `sample`, but tidied, and drawn from the cells that are no gaps however few those are."""
    text = tidy(sample(values)).drop_null()
    if len(values) > SAMPLE_SIZE and len(text) < SAMPLE_SIZE / 10:
        return sample(tidy(values))
    return text


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def is_filled(values: pa.Array) -> np.ndarray:
    return values.is_valid().to_numpy(zero_copy_only=False)


def share_of_gaps(values: pa.Array) -> float:
    """The share of the cells that are null, NaN or an empty text."""
    n_empty = pc.sum(pc.equal(as_strings(values), ""), min_count=0).as_py() if is_text(values) else 0
    return (pc.sum(pc.is_null(values, nan_is_null=True), min_count=0).as_py() + n_empty) / max(len(values), 1)
