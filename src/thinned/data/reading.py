"""Reading a file into what an estimator takes."""

import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data import parsing
from thinned.data.columns import infinite
from thinned.data.encoder import Encoder
from thinned.data.images import read_images
from thinned.data.matrices import read_matrix
from thinned.data.options import ReadOptions
from thinned.data.parsing import DataWarning, Spelling
from thinned.data.sheets import BATCH_ROWS, Sheet, open_sheet
from thinned.data.table import ATTRS_KEY, find_columns, fold, is_text, resolve_kinds

Part = Literal["train", "test"]
_INFER = ReadOptions()
_BATCH_IMAGES = 512
_LABEL = rf"(?i){parsing.CODE}|^\s*(true|false|\d{{16,}})\s*$"  # as floats, long IDs would merge
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|day|dob|timestamp)([\W_]|$))|[a-z]Date$|_(at|on)$")


class Dataset(NamedTuple):
    X: Any  # a frame, an array or a CSR array
    y: Any  # None, a Series or an array; a frame for several targets
    target_names: tuple[str, ...]


def read_dataset(
    path: str | PathLike[str],
    target: str | Sequence[str] | None,
    *,
    like: Encoder | None = None,
    options: ReadOptions = _INFER,
    part: Part = "train",
    width: int | None = None,
    image_shape: tuple[int, ...] | None = None,
) -> Dataset:
    """Read a whole file, or a folder of idx files or of images.

    Parameters
    ----------
    target : name or names of the target columns. Formats that carry their own labels don't use it.
    like : a fitted encoder; only its columns are read, with the kinds and spellings that it learnt.
    part : which half of a folder or an npz file that has two.
    width : the columns to which an svmlight file is padded or cut; by default those of ``like``.
    image_shape : the (channels, height, width) to which image files are brought; by default at most 64 a side.
    """
    path, targets = Path(path), [target] if isinstance(target, str) else list(target or ())
    with _naming(path):
        if images := read_images(path, part, image_shape):
            return Dataset(images.X, images.y, () if images.y is None else ("y",))
        if found := read_matrix(path, part, like.n_features if like and not width else width):
            X, y = found
            if y is None:
                return Dataset(X, None, ())
            n_targets = y.size // len(y)
            return Dataset(X, _whole(y), ("y",) if n_targets == 1 else tuple(f"y{k}" for k in range(n_targets)))

        sheet = open_sheet(path, options, targets or _known_names(like))
        outputs = find_columns(targets, sheet.names)
        converter = _Converter(sheet, like, options, set_aside=outputs)
        columns = converter.collect(sheet.batches, outputs)
        converter.survey(columns)
        y = pd.DataFrame({sheet.names[j]: converter.target(j, columns[j]) for j in outputs})
        X = converter.frame(columns)
        if like is None:
            _report_serial_dates(X, settled=[sheet.names[j] for j in converter.asked])
        columns.clear()
        pa.default_memory_pool().release_unused()
        return Dataset(X, None if not outputs else y.iloc[:, 0] if len(outputs) == 1 else y, tuple(y.columns))


def stream_rows(
    path: str | PathLike[str],
    *,
    like: Encoder | None,
    options: ReadOptions = _INFER,
    keep: Sequence[str] = (),
    part: Part = "test",
    width: int | None = None,
    image_shape: tuple[int, ...] | None = None,
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Yield chunks of rows in file order, each with a frame of the ``keep`` columns as text.

    CSV and Parquet files are read in bounded memory. The other arguments are those of `read_dataset`.
    """
    path = Path(path)
    with _naming(path):
        images = read_images(path, part, image_shape)
        if found := images or read_matrix(path, part, like.n_features if like and not width else width):
            if keep:
                raise ValueError(f"this format has no column names, so {keep[0]!r} can't be kept")
            step = _BATCH_IMAGES if images else BATCH_ROWS
            for start in range(0, found[0].shape[0], step):
                X = found[0][start : start + step]
                names = {"file": images.files[start : start + step]} if images and images.files else {}
                yield X, pd.DataFrame(names, index=range(X.shape[0]))
            return

        sheet = open_sheet(path, options, _known_names(like))
        kept = find_columns(keep, sheet.names)
        converter = _Converter(sheet, like, options, set_aside=() if like and like.feature_names else kept)
        for batch in sheet.batches:
            columns = {j: batch.column(j) for j in converter.inputs}
            converter.survey(columns)
            texts = {sheet.names[j]: parsing.as_strings(batch.column(j)).to_pandas() for j in kept}
            yield converter.frame(columns), pd.DataFrame(texts, index=range(len(batch)))
            converter.first_row += len(batch)


class _Converter:
    """Gives a file's columns their types. What one chunk settles holds for the next."""

    def __init__(self, sheet: Sheet, like: Encoder | None, options: ReadOptions, set_aside: Sequence[int]) -> None:
        self.names, self.with_point, self.first_row = sheet.names, sheet.with_point, 1
        self.asked = resolve_kinds(options.column_types, sheet.names, len(sheet.names))
        self.inputs = [j for j in range(len(sheet.names)) if j not in set_aside]
        self.kinds = dict(self.asked)
        self.given = Spelling(options.decimal, options.day_first)
        self.assumed = Spelling(sheet.decimal)
        self.spellings: dict[int, Spelling] = {}
        if like is not None:
            found = like.locate([sheet.names[j] for j in self.inputs], len(self.inputs))
            learnt = {self.inputs[found[k]]: like.columns[k] for k in found}
            self.inputs = list(learnt)
            self.kinds |= {j: column.kind for j, column in learnt.items()}
            self.spellings = {j: column.spelling.otherwise(Spelling(".")) for j, column in learnt.items()}

    def collect(self, batches: Iterator[pa.Table], outputs: Sequence[int]) -> dict[int, pa.ChunkedArray]:
        """Whole columns. Plain numbers are converted as they come, so that their text is never held in full."""
        if (first := next(batches, None)) is None:
            raise ValueError("there are no rows below the header")
        kinds = dict(self.kinds)
        self.survey({j: first.column(j) for j in self.inputs})
        numeric = {j for j in self.inputs if self.kinds[j] == "number" and self.spellings[j].decimal == "."}
        plain = {j for j in numeric if is_text(first.column(j))} - set(outputs)
        self.kinds = kinds  # the whole column has the last word
        pieces: dict[int, list[pa.Array]] = {j: [] for j in (*self.inputs, *outputs)}
        for batch in chain([first], batches):
            for j in pieces:
                values = batch.column(j)
                try:
                    values = values.cast(pa.float64()) if j in plain else values
                except pa.ArrowInvalid:
                    plain.remove(j)
                    pieces[j] = [piece.cast(values.type) for piece in pieces[j]]
                pieces[j].append(pa.concat_arrays(values.chunks))  # a copy: a view keeps the batch's whole text alive
        return {j: pa.chunked_array(chunks) for j, chunks in pieces.items()}

    def survey(self, columns: Mapping[int, pa.ChunkedArray]) -> None:
        """Settle each column's kind and spelling: by the options, its own values, the other columns, then habit."""
        typed = {j: values for j, values in columns.items() if self.kinds.get(j) in (None, "number", "date")}
        surveys = {j: parsing.survey(values) for j, values in typed.items()}
        common = parsing.consensus(surveys.values())
        for j, (kind, proven) in surveys.items():
            known = self.spellings.get(j, self.assumed)
            # A decimal mark may differ from the training file's, but day and month never change places unasked.
            firm = self.given.otherwise(Spelling(day_first=known.day_first))
            firm = firm._replace(decimal=".") if j in self.with_point and is_text(typed[j]) else firm
            self.spellings[j] = firm.otherwise(proven).otherwise(common).otherwise(known)
            self.kinds.setdefault(j, kind)

    def frame(self, columns: dict[int, pa.ChunkedArray]) -> pd.DataFrame:
        """The input columns, which are taken out of ``columns``."""
        frame = pd.DataFrame({self.names[j]: self._convert(j, columns.pop(j)) for j in self.inputs}, copy=False)
        frame.attrs[ATTRS_KEY] = {
            self.names[j]: {"kind": self.asked.get(j), "spelling": list(spelling)}
            for j in self.inputs
            if (spelling := self.spellings.get(j, Spelling())).decimal == ","
            or spelling.day_first is not None
            or j in self.asked
        }
        return frame

    def target(self, j: int, values: pa.ChunkedArray) -> pd.Series:
        is_label = pa.types.is_boolean(values.type) or (
            is_text(values) and j not in self.asked and parsing.has(values, _LABEL)
        )
        if self.kinds[j] == "number" and not is_label:
            return pd.Series(_whole(self._convert(j, values)))
        return pd.Series(_labels(values, self.names[j]), dtype=object)

    def _convert(self, j: int, values: pa.ChunkedArray) -> Any:
        if self.kinds[j] == "number":
            numbers = parsing.to_numbers(values, self.names[j], self.spellings[j], self.first_row)
            if np.isinf(numbers).any():
                raise infinite(self.names[j], self.first_row + np.isinf(numbers).argmax())
            return numbers
        if self.kinds[j] == "date":
            seconds = parsing.to_seconds(values, self.names[j], self.spellings[j], self.first_row)
            return np.round(seconds * 1e6).astype("datetime64[us]")
        return (parsing.as_strings(values) if is_text(values) else values).to_pandas()


def _report_serial_dates(X: pd.DataFrame, settled: Sequence[str]) -> None:
    """Only its name tells a column of day counts, from 1954 to 2064, from one of amounts: too little to act on."""
    for name in filter(_DATE_NAME.search, X.columns):
        if name not in settled and X[name].dtype.kind in "if" and 20_000 <= X[name].min() <= X[name].max() <= 60_000:
            message = f"column {name!r} is read as numbers, but may hold a spreadsheet's serial dates"
            warnings.warn(f"{message}; say --column '{name}=date' or '{name}=number'", DataWarning, stacklevel=3)


def _labels(values: pa.Array, name: str) -> np.ndarray:
    """Labels as they are written. Letter case counts, unless one spelling is so rare that it must be a slip."""
    coded = pc.dictionary_encode(pc.utf8_trim_whitespace(parsing.as_strings(values)).fill_null(""))
    rows, written = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    counts = Counter(dict(zip(written, np.bincount(rows).tolist(), strict=True)))
    usual = {fold(label): label for label, _ in reversed(counts.most_common())}
    slips = {label: usual[fold(label)] for label in written if 5 * counts[label] <= counts[usual[fold(label)]]}
    if slips:
        warnings.warn(
            f"in column {name!r}, rare spellings were taken as the usual ones: {slips}", DataWarning, stacklevel=2
        )
    return np.array([slips.get(label, label) or None for label in written], object)[rows]


def _whole(y: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, so that the label 1 isn't written back as 1.0."""
    return y.astype(np.int64) if y.dtype.kind == "f" and ((np.abs(y) < 2**53) & (y == np.round(y))).all() else y


def _known_names(like: Encoder | None) -> Sequence[str]:
    return like.feature_names or () if like else ()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn whatever a library raises about a bad file into one line that names the file."""
    try:
        yield
    except MemoryError as error:
        raise ValueError(f"{path}: it asks for more memory than there is ({error})") from error
    except OSError as error:
        if error.filename:
            raise
        raise OSError(f"{path}: {_one_line(error)}") from error
    except (ValueError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        is_encoding = isinstance(error, UnicodeError) or "invalid UTF8" in str(error)
        raise ValueError(f"{path}: {_one_line(error)}" + "; name the encoding with --encoding" * is_encoding) from error


def _one_line(error: Exception) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(error)[:1000]).split())
