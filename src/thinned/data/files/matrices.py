"""Files that hold a matrix and its labels: npz, svmlight and idx."""

import math
import re
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from thinned._support.types import Matrix
from thinned.data.files.dataset import Dataset
from thinned.data.files.labels import whole_as_integers
from thinned.data.files.sheet import Request
from thinned.data.files.source import Source, open_source

MAX_SPARSE_WIDTH = 2**24
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_LABEL_NAME = re.compile(r"label(\d+)")


def _checked(X: Matrix, y: np.ndarray | None, flatten: bool = False) -> Dataset:
    """With `flatten`, images become rows of pixels."""
    if X.ndim == 0 or X.shape[0] == 0:
        raise ValueError("there are no rows")
    if y is not None and y.shape[:1] != X.shape[:1]:
        raise ValueError(f"there are {X.shape[0]} rows, but labels of shape {y.shape}")
    if X.dtype.kind != "U" and (X.ndim == 1 or (X.ndim > 2 and flatten)):
        X = X.reshape(len(X), -1)
    if y is None:
        return Dataset(X, None, ())
    n_targets = y.size // len(y)
    return Dataset(X, whole_as_integers(y), ("y",) if n_targets == 1 else tuple(f"y{k}" for k in range(n_targets)))


def read_npz(source: Source, request: Request) -> Dataset:
    with np.lib.npyio.NpzFile(source.open(), allow_pickle=False) as archive:
        stored = {name.lower(): name for name in archive.files}
        x, y = (stored.get(name) or stored.get(f"{name}_{request.part}") for name in "xy")
        if x is None:
            expected = f"X and y, or x_{request.part} and y_{request.part}"
            raise ValueError(f"expected arrays named {expected}; found {archive.files}")
        return _checked(archive[x], archive[y] if y else None, request.flatten)


def read_svmlight(source: Source, width: int | None, expected: Collection[str]) -> Dataset:
    """Where rows have several labels or none, y has a column for each: those `expected`, or else those that occur."""
    from sklearn.datasets import load_svmlight_file

    # An index is always its own column. Guessing the base would shift one file against another; a
    # one-based file only gains an empty first column.
    matrix, labels = load_svmlight_file(source.open(), zero_based=True, dtype=np.float64, multilabel=True)
    X = sparse.csr_array(matrix)
    if width is not None:
        X.resize(X.shape[0], width)
    if X.shape[1] > MAX_SPARSE_WIDTH:
        raise ValueError(f"feature {X.shape[1] - 1:,} is beyond the limit of {MAX_SPARSE_WIDTH:,} columns")
    names = list(filter(_LABEL_NAME.fullmatch, expected))
    if not names and all(len(row) == 1 for row in labels):
        return _checked(X, np.ravel(labels))
    if not names and not any(labels):
        return _checked(X, None)
    names = names or [f"label{label:g}" for label in sorted({label for row in labels for label in row})]
    sets = [{f"label{label:g}" for label in row} for row in labels]
    y = pd.DataFrame({name: [name in row for row in sets] for name in names}, dtype=np.int8)
    return Dataset(X, y, tuple(y.columns))


def read_idx_folder(folder: Path, request: Request, opened: ExitStack) -> Dataset:
    prefixes = ("train",) if request.part == "train" else ("t10k", "test")

    def read(content: str) -> np.ndarray | None:
        pattern = rf"({'|'.join(prefixes)})[-_]{content}[-_.]idx"
        files = [path for path in sorted(folder.iterdir()) if path.is_file() and re.search(pattern, path.name)]
        if len({path.name.removesuffix(".gz") for path in files}) > 1:
            raise ValueError(f"more than one file holds {request.part} {content}: {files[0].name}, {files[-1].name}")
        return _read_idx(open_source(files[0], files[0].name, opened), files[0].name) if files else None

    images = read("images")
    if images is None:
        example = f"{prefixes[0]}-images-idx3-ubyte"
        raise ValueError(f"the folder has no images, no CSV or Parquet parts and no idx file like {example}")
    return _checked(images, read("labels"), request.flatten)


def _read_idx(source: Source, name: str) -> np.ndarray:
    file = source.open()
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES:
        raise ValueError(f"{name} is not an idx file")
    shape = [int.from_bytes(file.read(4), "big") for _ in range(magic[3])]
    content = file.read()  # what is there, not what the header claims
    dtype = np.dtype(_IDX_TYPES[magic[2]])
    if math.prod(shape) * dtype.itemsize != len(content):
        raise ValueError(f"{name} declares shape {tuple(shape)}, but holds {len(content):,} bytes")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)
