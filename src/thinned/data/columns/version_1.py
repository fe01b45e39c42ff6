"""The rules under which a checkpoint of format version 1 was begun.

A checkpoint holds weights but no encoder, so it can go on only if its table is encoded as it was then.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from thinned.data.cells.numbers import read_figures
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import matches, sample, tidy
from thinned.data.cells.survey import Survey, survey
from thinned.data.cells.units import BARE
from thinned.data.columns import identifiers, scaling
from thinned.data.columns.block import Block
from thinned.data.columns.category import FEW_LEVELS
from thinned.data.columns.numbers import Numbers
from thinned.data.columns.rules import ID, Fitted, Rules
from thinned.data.columns.scaling import Extent
from thinned.data.columns.text import is_prose
from thinned.data.table import Table, is_text

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|row|unnamed)(\W|_|$))|[a-z]I[dD]$|^$")


class Version1Rules(Rules):
    largest_pool = 1.0
    most_levels = 1000

    def survey(self, values: pa.Array) -> Survey:
        found = survey(values)
        if not is_text(values) or found.kind == "date":
            return found
        text = tidy(sample(values)).drop_null()
        if len(text) == 0 or matches(text, r"^0\d+$").any():
            return Survey("words")
        is_read = ~np.isnan(read_figures(text, found.spelling.decimal or "."))
        is_number = is_read.all() or (is_read.mean() >= 0.9 and len(pc.unique(text.filter(is_read))) > 12)
        return Survey("number", Spelling(found.spelling.decimal, unit=BARE)) if is_number else Survey("words")

    def is_numbered_id(self, table: Table, j: int, numbers: np.ndarray) -> bool:
        head = numbers[:1000]
        if len(numbers) < 20 or not np.isfinite(head).all() or (head % 1).any():
            return False
        is_packed = len(numbers) >= 50 and float(numbers.max()) - float(numbers.min()) < 2 * len(numbers)
        return bool(is_packed or _ID_NAME.search(table.label(j))) and len(np.unique(numbers)) == len(numbers)

    def fit_words(self, table: Table, j: int, may_be_id: bool) -> Fitted:
        values = table.column(j)
        if is_prose(sample(values).to_pylist()):
            return self.fit_text(values)
        is_id = identifiers.are_nearly_distinct(values) and len(pc.unique(values)) > FEW_LEVELS
        return Fitted(ID) if is_id else self.fit_category(values)

    def splitter(self, values: pa.Array) -> str:
        return "letters"

    def says_nothing(self, extent: Extent) -> np.ndarray:
        return extent.high <= extent.low

    def is_code(self, numbers: np.ndarray, outcomes: np.ndarray) -> bool:
        return False

    def scale_sparse(self, matrix: sparse.csr_array) -> Numbers:
        return scaling.fit_linear(scaling.sparse_peak(matrix))

    def scale_keeping_zeros(self, extent: Extent, block: Block, labels: Sequence[str]) -> Numbers | None:
        varying = extent.take(extent.high > extent.low)
        if len(extent.low) < scaling.MANY_COLUMNS or extent.gaps.any() or len(varying.low) == 0:
            return None
        top = varying.high.max()
        one_range = varying.low.min() >= 0 and np.median(varying.low) <= top / 8 and np.median(varying.high) >= top / 2
        return scaling.fit_linear(extent.peak) if one_range or varying.density.max() <= 0.5 else None
