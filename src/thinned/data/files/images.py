"""Image data sets: CIFAR's binary files, SVHN's .mat files, and folders with a subfolder for each class.

Images are uint8, of shape (rows, channels, height, width).
"""

import hashlib
import math
import mimetypes
import statistics
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinned._support.threads import run_together
from thinned.data.cells.problems import warn

ImageShape = tuple[int, ...]

# Tables, and the notes that often lie beside images. These need neither Pillow, which is slow to load, nor a warning.
_NOT_IMAGES = {".csv", ".db", ".gz", ".ini", ".json", ".md", ".npz", ".parquet", ".tsv", ".txt", ".xlsx", ".xml"}
_PARTS = {"train": ("train", "training"), "test": ("test", "testing", "val", "valid", "validation")}
_ANNOTATIONS = "val_annotations.txt"
_CIFAR_SHAPE = (3, 32, 32)
_LARGEST_DEFAULT_SIDE = 64
_MOST_IN_MEMORY = 2**28  # bytes of pixels; the float32 copy is four times that
_N_SAMPLED = 50  # files, for a first look at a data set
_N_DECODERS = 4


class Images(NamedTuple):
    X: np.ndarray | ImageFiles
    y: np.ndarray | None
    files: Sequence[str] | None = None


class DeepImages(np.ndarray):
    """Pixels from 16-bit files that use `bits` bits. A model keeps that number, to read later files alike."""

    bits: int | None = None


def _for_each_file[T](read: Callable[[Path], T], paths: Sequence[Path] | np.ndarray) -> list[T]:
    """On several threads, since Pillow releases the GIL while it decodes."""
    results: dict[int, T] = {}
    waiting, stopped = iter(range(len(paths))), threading.Event()

    def work() -> None:
        while not stopped.is_set() and (index := next(waiting, None)) is not None:
            results[index] = read(paths[index])

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # of malformed tags, which do no harm
        run_together([work] * (min(_N_DECODERS, len(paths)) - 1), here=work, stop=stopped.set)
    return [results[index] for index in range(len(paths))]


class ImageFiles:
    """Images that stay on disk. Indexing with a slice or with row numbers decodes them."""

    def __init__(self, paths: Sequence[Path], row_shape: ImageShape, bits: int | None = None) -> None:
        self.paths, self.shape, self.bits = np.array(paths, object), (len(paths), *row_shape), bits

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: slice | np.ndarray) -> NDArray[np.uint8]:
        from thinned.data.files.pixels import read_pixels

        images = _for_each_file(lambda path: read_pixels(path, self.shape[1:], self.bits), self.paths[rows])
        return np.array(images, np.uint8).reshape(-1, *self.shape[1:])

    @property
    def fingerprint(self) -> str:
        return repr([self.shape, *((path.name, path.stat().st_size) for path in self.paths)])


@dataclass(frozen=True)
class Normalized:
    """Images on disk, with what is done to each batch of them."""

    files: ImageFiles
    transform: Callable[[NDArray[np.uint8]], NDArray[np.float32]]

    @property
    def shape(self) -> ImageShape:
        return self.files.shape

    @property
    def fingerprint(self) -> str:
        return self.files.fingerprint

    def __getitem__(self, rows: slice | np.ndarray) -> NDArray[np.float32]:
        return self.transform(self.files[rows])

    def row_keys(self) -> NDArray[np.uint64]:
        """Equal for equal files. Only those that share their size with another are read."""
        keys = np.array([path.stat().st_size for path in self.files.paths], np.uint64)
        _, positions, counts = np.unique(keys, return_inverse=True, return_counts=True)
        for row in np.flatnonzero(counts[positions] > 1):
            keys[row] = int.from_bytes(hashlib.sha256(self.files.paths[row].read_bytes()).digest()[:8])
        return keys


def read_images(path: Path, part: str, shape: ImageShape | None = None, bits: int | None = None) -> Images | None:
    """The "train" or "test" part, or None if the path holds no images.

    Image files are brought to `shape`. Those of 16 bits are taken to use `bits`, by default the most that any does.
    """
    if path.suffix.lower() == ".mat":
        return _read_svhn(path)
    if path.is_file() and _is_image(path):
        return _read_files([path], None, path.parent, shape, bits)
    if not path.is_dir():
        return None
    if any(path.glob("*_32x32.mat")):
        return _read_svhn(path / f"{part}_32x32.mat")
    if any(path.glob("*_batch*.bin")):
        batches = sorted(path.glob("data_batch_*.bin")) or [path / "data_batch_1.bin"]
        return _read_cifar(batches if part == "train" else [path / "test_batch.bin"], 1, path / "batches.meta.txt")
    if (path / "train.bin").exists() or (path / "test.bin").exists():
        return _read_cifar([path / f"{part}.bin"], 2, path / "fine_label_names.txt")
    return _read_folders(path, part, shape, bits)


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in _NOT_IMAGES:
        return False
    from thinned.data.files.pixels import readable_suffixes

    return path.suffix.lower() in readable_suffixes()


def _read_cifar(files: Sequence[Path], n_labels: int, names_file: Path) -> Images:
    """Each record is its labels, the finest last, then the red, green and blue planes."""
    size = n_labels + math.prod(_CIFAR_SHAPE)
    parts = []
    for file in files:
        content = np.fromfile(file, np.uint8)
        if len(content) % size or not len(content):
            raise ValueError(f"{file.name} has {len(content):,} bytes, but CIFAR's records have {size:,} each")
        parts.append(content.reshape(-1, size))
    records = np.concatenate(parts)
    labels = records[:, n_labels - 1].astype(np.int64)
    if names_file.exists():
        names = np.array(names_file.read_text("utf-8").split())
        if labels.max() >= len(names):
            raise ValueError(f"there is a label {labels.max()}, but {names_file.name} names {len(names)} classes")
        labels = names[labels]
    return Images(records[:, n_labels:].reshape(-1, *_CIFAR_SHAPE), labels)


def _read_svhn(file: Path) -> Images:
    from scipy.io import loadmat

    with file.open("rb") as opened:
        try:
            content = loadmat(opened, variable_names=("X", "y"))
        except Exception as error:  # SciPy's parser raises all sorts
            raise ValueError(f"{file.name} is not a readable MATLAB file ({error})") from None
    X, y = content.get("X"), content.get("y")
    if X is None or y is None or X.ndim != 4 or y.size != X.shape[3]:
        raise ValueError(f"{file.name} needs X of shape (height, width, channels, rows) and a label y for each row")
    labels = y.ravel().astype(np.int64)
    is_digits = ((labels >= 1) & (labels <= 10)).all()  # SVHN writes 0 as 10
    return Images(np.ascontiguousarray(X.transpose(3, 2, 0, 1)), labels % 10 if is_digits else labels)


def _read_folders(folder: Path, part: str, shape: ImageShape | None, bits: int | None) -> Images | None:
    children = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    if any(name in children for name in _PARTS["train"]):
        found = [children[name] for name in _PARTS[part] if name in children]
        if not found:
            raise ValueError(f"there is no folder named {' or '.join(_PARTS[part])}")
        if annotated := [each for each in found if (each / _ANNOTATIONS).exists()]:
            return _read_annotated(annotated[0], shape, bits)
        folder = next((each for each in found if any(map(Path.is_dir, each.iterdir()))), found[0])  # with labels
    paths = _find_images(folder)
    loose = [path for path in paths if path.parent == folder]
    if loose and len(loose) < len(paths):
        raise ValueError(f"{loose[0].name} is in no class's folder")
    labels = None if loose else np.array([path.relative_to(folder).parts[0] for path in paths])
    return _read_files(paths, labels, folder, shape, bits) if paths else None


def _read_annotated(folder: Path, shape: ImageShape | None, bits: int | None) -> Images | None:
    """Tiny ImageNet's layout. A line of the annotations starts with a file's name and its class."""
    lines = [line.split() for line in (folder / _ANNOTATIONS).read_text("utf-8").splitlines()]
    classes, paths = {fields[0]: fields[1] for fields in lines if len(fields) > 1}, _find_images(folder)
    if unlabelled := [path.name for path in paths if path.name not in classes]:
        raise ValueError(f"{_ANNOTATIONS} has no class for {unlabelled[0]}")
    return _read_files(paths, np.array([classes[path.name] for path in paths]), folder, shape, bits) if paths else None


def _find_images(folder: Path) -> list[Path]:
    """Those at any depth that are not hidden. Other files that may be images are reported."""
    visible = [child for child in sorted(folder.iterdir()) if not child.name.startswith((".", "__"))]
    files = [
        path
        for child in visible
        for path in (sorted(child.rglob("*")) if child.is_dir() else [child])
        if not path.is_dir() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    images = [path for path in files if _is_image(path)]
    skipped = [path for path in files if not _is_image(path) and path.suffix.lower() not in _NOT_IMAGES]
    if images and skipped:
        problem = f"skipped {len(skipped):,} of the files in {folder}, such as {skipped[0].relative_to(folder)}"
        warn(f"{problem}: the suffix is not that of an image that Pillow can open")
    elif unreadable := [path for path in skipped if (mimetypes.guess_type(path)[0] or "").startswith("image/")]:
        raise ValueError(f"Pillow cannot open images such as {unreadable[0].name}: convert them to PNG or JPEG")
    return images


def _read_files(
    paths: Sequence[Path], labels: np.ndarray | None, root: Path, shape: ImageShape | None, bits: int | None
) -> Images:
    from thinned.data.files.pixels import shorter_side, used_bits

    sample = paths[:: math.ceil(len(paths) / _N_SAMPLED)]
    if shape is None:
        side = min(statistics.median_low(_for_each_file(shorter_side, sample)), _LARGEST_DEFAULT_SIDE)
        shape = (3, side, side)
    if bits is None and any(_for_each_file(used_bits, sample)):
        bits = max(filter(None, _for_each_file(used_bits, paths)))  # one scale for all keeps dark images dark
    X: ImageFiles | np.ndarray = ImageFiles(paths, shape, bits)
    if math.prod(X.shape) <= _MOST_IN_MEMORY:
        X = X[:]
        if bits:
            X = X.view(DeepImages)
            X.bits = bits
    return Images(X, labels, [path.relative_to(root).as_posix() for path in paths])
