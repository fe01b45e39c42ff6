"""Reading a file into what an estimator takes."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from thinned._support.files import rereadable
from thinned._support.types import Inputs, PathLike
from thinned.data.cells.problems import warn
from thinned.data.cells.strings import as_strings
from thinned.data.columns.encoder import Encoder
from thinned.data.files import matrices, typed
from thinned.data.files.conversion import Converter
from thinned.data.files.dataset import Dataset
from thinned.data.files.delimited import open_delimited
from thinned.data.files.header import is_made_up
from thinned.data.files.images import Images, ImageShape, read_images
from thinned.data.files.options import ReadOptions
from thinned.data.files.parts import DELIMITED, PARQUET, find_parts, open_delimited_parts
from thinned.data.files.sheet import BATCH_ROWS, Request, Sheet, Subset
from thinned.data.files.source import Source, open_source
from thinned.data.files.workbooks import open_workbook
from thinned.data.names import find_columns

_INFER = ReadOptions()
_BATCH_IMAGES = 512
# Each format's reader, and the options about layout that it obeys.
_TABLES: dict[str, tuple[Callable[[Source, Request], Sheet], tuple[str, ...]]] = {
    "delimited": (open_delimited, ("encoding", "header", "separator")),
    "workbook": (open_workbook, ("sheet", "header")),
    "parquet": (typed.open_parquet, ()),
    "arrow": (typed.open_arrow, ()),
    "json": (typed.open_json, ("encoding",)),
    "arff": (typed.open_arff, ("encoding",)),
}
_BAD_CONTENT = (ValueError, EOFError, OverflowError, NotImplementedError, pa.ArrowException, csv.Error)
_BAD_PACKING = (zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def read_dataset(
    path: PathLike,
    target: str | Sequence[str] | None,
    *,
    like: Encoder | None = None,
    options: ReadOptions = _INFER,
    part: Subset = "train",
    width: int | None = None,
    image_shape: ImageShape | None = None,
    image_bits: int | None = None,
    flatten: bool = True,
) -> Dataset:
    """Read a whole file, or a folder of CSV or Parquet parts, idx files or images.

    Parameters
    ----------
    path : str or path-like
        The file or folder. "-" is standard input.
    target : str, sequence of str, or None
        The target columns. Formats that carry their own labels don't need it.
    like : Encoder, default=None
        If given, only its columns are read, with the kinds and spellings that it learnt.
    options : ReadOptions, default=ReadOptions()
        Settings for a file that can be read in more than one way.
    part : {"train", "test"}, default="train"
        Which half of a folder or an npz file that has two.
    width : int, default=None
        The number of columns to which an svmlight file is padded or cut. None takes that of `like`, or the file's.
    image_shape : (channels, height, width), default=None
        The shape to which image files are brought. None takes three channels, and at most 64 pixels a side.
    image_bits : int, default=None
        How many of their bits 16-bit image files use. None takes the most that any of them does.
    flatten : bool, default=True
        Whether the images of an npz or idx file become rows of pixels, or keep their stored shape.

    Returns
    -------
    Dataset
        `X`, `y` and `target_names`.

    Raises
    ------
    ValueError
        If the content cannot be read. The message is one line, which names the file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from thinned.data import read_dataset
    >>> _ = Path("cars.csv").write_text("power,fuel,price\\n90 bhp,petrol,12000\\n145 bhp,diesel,21000\\n")
    >>> X, y, target_names = read_dataset("cars.csv", target="price")
    >>> X
       power    fuel
    0   90.0  petrol
    1  145.0  diesel
    >>> y.tolist()
    [12000, 21000]
    """
    targets = [target] if isinstance(target, str) else list(target or ())
    is_for_prediction = like is not None and not targets
    request = Request(options, [*targets, *_known_names(like)], is_for_prediction, part, flatten)
    with _opened(Path(path), request, width or _width(like), image_shape, image_bits) as content:
        if isinstance(content, Images):
            return Dataset(content.X, content.y, () if content.y is None else ("y",))
        if isinstance(content, Dataset):
            return content

        sheet = content if targets else _named_like(content, like, options)
        outputs = find_columns(targets, sheet.names)
        converter = Converter(sheet, like, options, set_aside=outputs)
        columns = converter.collect(sheet.batches, outputs)
        converter.settle(columns)
        y = pd.DataFrame({sheet.names[j]: converter.target(j, columns[j]) for j in outputs})
        X = converter.frame(columns)
        if like is None:
            converter.report_serial_dates(X)
        columns.clear()
        pa.default_memory_pool().release_unused()
        if not outputs:
            return Dataset(X, None, ())
        return Dataset(X, y.iloc[:, 0] if len(outputs) == 1 else y, tuple(y.columns))


def stream_rows(
    path: PathLike,
    *,
    like: Encoder | None,
    options: ReadOptions = _INFER,
    keep: Sequence[str] = (),
    part: Subset = "test",
    width: int | None = None,
    image_shape: ImageShape | None = None,
    image_bits: int | None = None,
    flatten: bool = True,
) -> Iterator[tuple[Inputs, pd.DataFrame]]:
    """Read a file in chunks of rows, in order. CSV and Parquet files take bounded memory.

    Parameters
    ----------
    path : str or path-like
        The file or folder. "-" is standard input.
    like : Encoder or None
        If given, only its columns are read, with the kinds and spellings that it learnt.
    options : ReadOptions, default=ReadOptions()
        Settings for a file that can be read in more than one way.
    keep : sequence of str, default=()
        Columns to hand back as they are written, such as IDs.
    part : {"train", "test"}, default="test"
        Which half of a folder or an npz file that has two.
    width : int, default=None
        As for `read_dataset`.
    image_shape : (channels, height, width), default=None
        As for `read_dataset`.
    image_bits : int, default=None
        As for `read_dataset`.
    flatten : bool, default=True
        As for `read_dataset`.

    Yields
    ------
    X : pandas.DataFrame, ndarray or scipy.sparse.csr_array of shape (n_rows, ...)
        A chunk of inputs.
    kept : pandas.DataFrame of shape (n_rows, len(keep))
        The `keep` columns of those rows, as text. For image files it has one column, "file".

    Examples
    --------
    >>> from pathlib import Path
    >>> from thinned.data import stream_rows
    >>> _ = Path("new.csv").write_text("id,power\\n007,90\\n008,145\\n")
    >>> for X, kept in stream_rows("new.csv", like=None, keep=["id"]):
    ...     print(kept["id"].tolist(), X["power"].tolist())
    ['007', '008'] [90.0, 145.0]
    """
    request = Request(options, _known_names(like), answers_every_row=True, part=part, flatten=flatten)
    with _opened(Path(path), request, width or _width(like), image_shape, image_bits) as content:
        if not isinstance(content, Sheet):
            if keep:
                raise ValueError(f"this format has no column names, so {keep[0]!r} can't be kept")
            yield from _array_chunks(content)
            return

        sheet = _named_like(content, like, options)
        kept = find_columns(keep, sheet.names)
        converter = Converter(sheet, like, options, set_aside=() if like and like.feature_names else kept)
        for batch in sheet.batches:
            columns = {j: batch.column(j) for j in converter.inputs}
            converter.settle(columns)
            texts = {sheet.names[j]: as_strings(batch.column(j)).to_pandas() for j in kept}
            yield converter.frame(columns), pd.DataFrame(texts, index=range(len(batch)))
            converter.first_row += len(batch)
        if converter.first_row == 1:
            raise ValueError("there are no rows below the header")


def _array_chunks(content: Images | Dataset) -> Iterator[tuple[Inputs, pd.DataFrame]]:
    files, step = (content.files, _BATCH_IMAGES) if isinstance(content, Images) else (None, BATCH_ROWS)
    for start in range(0, content.X.shape[0], step):
        chunk = content.X[start : start + step]
        yield chunk, pd.DataFrame({"file": files[start : start + step]} if files else {}, index=range(chunk.shape[0]))


@contextmanager
def _opened(
    path: Path, request: Request, width: int | None, shape: ImageShape | None, bits: int | None
) -> Iterator[Images | Dataset | Sheet]:
    with _naming(path), ExitStack() as opened:
        content: Images | Dataset | Sheet
        obeyed: tuple[str, ...] = ()
        if path.is_dir() and (parts := find_parts(path, PARQUET, request.part)):
            content = typed.open_parquet_parts(path, parts)
        elif images := read_images(path, request.part, shape, bits):
            content = images
        elif path.is_dir() and not any(path.glob("*idx*")) and (parts := find_parts(path, DELIMITED, request.part)):
            content, obeyed = open_delimited_parts(path, parts, request, opened), _TABLES["delimited"][1]
        elif path.is_dir():
            content = matrices.read_idx_folder(path, request, opened)
        else:
            source = open_source(opened.enter_context(rereadable(path)), path.name, opened)
            if source.format == "npz":
                content = matrices.read_npz(source, request)
            elif source.format == "svmlight" and not (request.options.separator or request.options.header is not None):
                content = matrices.read_svmlight(source, width, request.expected)
            else:
                read, obeyed = _TABLES.get(source.format, _TABLES["delimited"])
                content = read(source, request)
        for name in ("encoding", "header", "separator", "sheet"):
            if name not in obeyed and getattr(request.options, name) is not None:
                warn(f"--{name} has no effect on {path}, given its format")
        yield content


def _width(like: Encoder | None) -> int | None:
    return like.n_features if like else None


def _known_names(like: Encoder | None) -> Sequence[str]:
    return (like.feature_names or ()) if like else ()


def _named_like(sheet: Sheet, like: Encoder | None, options: ReadOptions) -> Sheet:
    """A file with no header and exactly the model's number of inputs has them in the model's order."""
    known = _known_names(like)
    is_by_position = options.header is False or all(map(is_made_up, known))
    if not sheet.has_header and len(sheet.names) == len(known) and is_by_position:
        return sheet._replace(names=list(known))
    return sheet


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
    except UnicodeError as error:
        raise ValueError(f"{path}: {_one_line(error)}; name the encoding with --encoding") from error
    except (*_BAD_CONTENT, *_BAD_PACKING) as error:
        raise ValueError(f"{path}: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(error)[:1000]).split())
