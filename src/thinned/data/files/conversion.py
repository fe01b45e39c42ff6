"""From a sheet's text to typed columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from thinned._support.spill import put_away
from thinned.data.cells.dates import to_seconds
from thinned.data.cells.numbers import to_numbers
from thinned.data.cells.problems import Place, warn
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import as_strings
from thinned.data.cells.survey import consensus, survey
from thinned.data.columns.encoder import Encoder
from thinned.data.files.labels import are_labels, read_labels, whole_as_integers
from thinned.data.files.options import ReadOptions
from thinned.data.files.sheet import Sheet
from thinned.data.names import resolve_kinds
from thinned.data.table import attach_notes, is_text, table_put_away

_ROWS_AT_ONCE = 2**20  # parsing takes many times the memory of its result
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|day|dob|timestamp)([\W_]|$))|[a-z]Date$|_(at|on)$")


class Converter:
    """Gives a file's columns their types. What one chunk settles holds for the next."""

    def __init__(self, sheet: Sheet, like: Encoder | None, options: ReadOptions, set_aside: Sequence[int]) -> None:
        self.inputs = [j for j in range(len(sheet.names)) if j not in set_aside]
        self.first_row = 1
        self._names, self._with_point = sheet.names, sheet.with_point
        self._asked = resolve_kinds(options.column_types, sheet.names, len(sheet.names))
        self._kinds = dict(self._asked)
        self._given = Spelling(options.decimal, options.day_first)
        self._assumed = Spelling(sheet.decimal)
        self._spellings: dict[int, Spelling] = {}
        if like is not None:
            found = like.locate([sheet.names[j] for j in self.inputs], len(self.inputs))
            learnt = {self.inputs[position]: like.columns[k] for k, position in found.items()}
            self.inputs = list(learnt)
            self._kinds |= {j: column.kind for j, column in learnt.items()}
            self._spellings = {j: column.spelling.otherwise(Spelling(".")) for j, column in learnt.items()}

    def collect(self, batches: Iterator[pa.Table], outputs: Sequence[int]) -> dict[int, pa.ChunkedArray]:
        """Whole columns. Plain numbers are converted as they come, so that their text is never held in full."""
        if (first := next(batches, None)) is None:
            raise ValueError("there are no rows below the header")
        texts = {j: first.column(j) for j in self.inputs if is_text(first.column(j))}
        kinds, spellings = self._surveyed(texts)
        plain = {j for j in texts if kinds[j] == "number" and spellings[j].decimal == "."}
        pieces: dict[int, list[pa.Array]] = {j: [] for j in (*self.inputs, *outputs)}
        for batch in chain([first], batches):
            columns = {j: batch.column(j) for j in pieces}
            for j in sorted(plain):
                try:
                    columns[j] = columns[j].cast(pa.float64())
                except pa.ArrowInvalid:
                    plain.remove(j)
                    pieces[j] = [piece.cast(columns[j].type) for piece in pieces[j]]
            stored = table_put_away(pa.table([*columns.values()], names=[*map(str, columns)]))
            for j, values in zip(pieces, stored.columns, strict=True):
                pieces[j] += values.chunks
        return {j: pa.chunked_array(chunks) for j, chunks in pieces.items()}

    def settle(self, columns: Mapping[int, pa.ChunkedArray]) -> None:
        kinds, spellings = self._surveyed(columns)
        self._kinds |= kinds
        self._spellings |= spellings

    def _surveyed(self, columns: Mapping[int, pa.ChunkedArray]) -> tuple[dict[int, str], dict[int, Spelling]]:
        """Each column's kind and spelling: by the options, its own values, the other columns, then habit."""
        surveys = {j: survey(values) for j, values in columns.items() if self._kinds.get(j) in (None, "number", "date")}
        common = consensus(surveys.values())
        spellings = {}
        for j, (_, proven) in surveys.items():
            known = self._spellings.get(j, self._assumed)
            # A decimal mark may differ from the training file's, but nothing else changes unasked.
            firm = self._given.otherwise(known._replace(decimal=None))
            if j in self._with_point and is_text(columns[j]):
                firm = firm._replace(decimal=".")
            if j in self._spellings:
                proven = proven._replace(unit=None, gap_words=())
            spellings[j] = firm.otherwise(proven).otherwise(common).otherwise(known)
        return {j: found.kind for j, found in surveys.items()} | self._kinds, spellings

    def frame(self, columns: dict[int, pa.ChunkedArray]) -> pd.DataFrame:
        """The input columns, which are taken out of ``columns``."""
        frame = pd.DataFrame({self._names[j]: self._convert(j, columns.pop(j)) for j in self.inputs}, copy=False)
        notes = {
            self._names[j]: {"kind": self._asked.get(j), "spelling": spelling}
            for j in self.inputs
            if (spelling := self._spellings.get(j, Spelling())) not in (Spelling(), Spelling(".")) or j in self._asked
        }
        attach_notes(frame, notes)
        return frame

    def target(self, j: int, values: pa.ChunkedArray) -> pd.Series:
        is_number = self._kinds[j] == "number" and not pa.types.is_boolean(values.type)
        if is_number and is_text(values) and j not in self._asked:
            is_number = not are_labels(values, self._spellings[j])
        if is_number:
            return pd.Series(whole_as_integers(self._convert(j, values)))
        return pd.Series(read_labels(values, self._names[j]), dtype=object)

    def report_serial_dates(self, X: pd.DataFrame) -> None:
        """Only its name tells a column of day counts, from 1954 to 2064, from one of amounts: too little to act on."""
        settled = {self._names[j] for j in self._asked}
        for name in filter(_DATE_NAME.search, X.columns):
            column = X[name]
            if name not in settled and column.dtype.kind in "if" and 20_000 <= column.min() <= column.max() <= 60_000:
                problem = f"column {name!r} is read as numbers, but may hold a spreadsheet's serial dates"
                warn(f"{problem}; say --column '{name}=date' or '{name}=number'")

    def _convert(self, j: int, values: pa.ChunkedArray) -> np.ndarray | pd.Series:
        if self._kinds[j] not in ("number", "date"):
            return (
                table_put_away(pa.table({"": as_strings(values) if is_text(values) else values})).column(0).to_pandas()
            )
        # Equal parts: in a short last one, a stray cell could pass for most of the column.
        bounds = np.linspace(0, len(values), len(values) // _ROWS_AT_ONCE + 2).astype(int).tolist()
        return put_away(
            np.concatenate([self._parsed(j, values[start:stop], start) for start, stop in pairwise(bounds)])
        )

    def _parsed(self, j: int, values: pa.ChunkedArray, n_before: int) -> np.ndarray:
        place = Place(self._names[j], self.first_row + n_before)
        if self._kinds[j] == "date":
            return np.round(to_seconds(values, self._spellings[j], place) * 1e6).astype("datetime64[us]")
        numbers = to_numbers(values, self._spellings[j], place)
        if np.isinf(numbers).any():
            raise place.infinite(int(np.isinf(numbers).argmax()))
        return numbers
