"""Files that hold a matrix and its labels: npz, svmlight and idx."""

import gzip
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

MAX_SPARSE_WIDTH = 2**24
_SVMLIGHT_SUFFIXES = {".svmlight", ".libsvm", ".svm"}
_SVMLIGHT_LINE = re.compile(
    rb"((#.*|[-+\d.eE]+ *\r?)\n)*"  # comments, and rows that are all zeros
    rb"[-+\d.eE]+\s+(qid:\d+\s+)?\d+:[-+\d.eE]+(\s+\d+:|\s*[#\n])"
)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_matrix(path: Path, part: str, width: int | None) -> tuple[Any, np.ndarray | None] | None:
    """X and y, or None if the file is in none of these formats."""
    if path.is_dir():
        X, y = _read_idx_folder(path, part)
    elif path.suffix.lower() == ".npz":
        X, y = _read_npz(path, part)
    elif path.suffix.lower() == ".npy":
        raise ValueError("an npy file is not read: save the arrays with numpy.savez(file, X=X, y=y)")
    elif _is_svmlight(path):
        X, y = _read_svmlight(path, width)
    else:
        return None
    if X.ndim == 0 or X.shape[0] == 0:
        raise ValueError("there are no rows")
    if y is not None and y.shape[:1] != X.shape[:1]:
        raise ValueError(f"there are {X.shape[0]} rows, but labels of shape {y.shape}")
    is_ready = X.ndim == 2 or X.dtype.kind == "U"
    return (X if is_ready else X.reshape(len(X), -1)), y


def _read_npz(path: Path, part: str) -> tuple[np.ndarray, np.ndarray | None]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        stored = {name.lower(): name for name in archive.files}
        x, y = (stored.get(name) or stored.get(f"{name}_{part}") for name in "xy")
        if x is None:
            raise ValueError(f"expected arrays named X and y, or x_{part} and y_{part}; found {archive.files}")
        return archive[x], archive[y] if y else None


def _is_svmlight(path: Path) -> bool:
    with _open(path) as file:
        return bool(_SVMLIGHT_SUFFIXES & set(path.suffixes) or _SVMLIGHT_LINE.match(file.read(4096)))


def _read_svmlight(path: Path, width: int | None) -> tuple[sparse.csr_array, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    # An index is always its own column. Guessing the base would shift one file against another; a
    # one-based file only gains an empty first column.
    with _open(path) as file:
        matrix, y = load_svmlight_file(file, zero_based=True, dtype=np.float64)
    X = sparse.csr_array(matrix)
    if width is not None:
        X.resize(X.shape[0], width)
    if X.shape[1] > MAX_SPARSE_WIDTH:
        raise ValueError(f"feature {X.shape[1] - 1:,} is beyond the limit of {MAX_SPARSE_WIDTH:,} columns")
    return X, y


def _read_idx_folder(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray | None]:
    def find(content: str) -> Path | None:
        pattern = rf"({'train' if part == 'train' else 't10k|test'})[-_]{content}[-_.]idx"
        files = [path for path in sorted(folder.iterdir()) if path.is_file() and re.search(pattern, path.name)]
        if len({path.name.removesuffix(".gz") for path in files}) > 1:
            raise ValueError(f"more than one file holds {part} {content}: {files[0].name}, {files[-1].name}")
        return files[0] if files else None

    images, labels = find("images"), find("labels")
    if images is None:
        raise ValueError(f"the folder has no idx file like {'train' if part == 'train' else 't10k'}-images-idx3-ubyte")
    return _read_idx(images), _read_idx(labels) if labels else None


def _read_idx(path: Path) -> np.ndarray:
    with _open(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES:
            raise ValueError(f"{path.name} is not an idx file")
        shape = [int.from_bytes(file.read(4), "big") for _ in range(magic[3])]
        content = file.read()  # what is there, not what the header claims
    dtype = np.dtype(_IDX_TYPES[magic[2]])
    if math.prod(shape) * dtype.itemsize != len(content):
        raise ValueError(f"{path.name} declares shape {tuple(shape)}, but holds {len(content):,} bytes")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")
