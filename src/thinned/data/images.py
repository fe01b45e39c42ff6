"""Image data sets: CIFAR's binary files, SVHN's .mat files, and folders with a subfolder for each class.

Images are uint8, of shape (rows, channels, height, width).
"""

import math
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
_PARTS = {"train": ("train", "training"), "test": ("test", "testing", "val", "valid", "validation")}
_CIFAR_SHAPE = (3, 32, 32)
_LARGEST_DEFAULT_SIDE = 64
_MOST_IN_MEMORY = 2**28  # bytes of pixels; the float32 copy is four times that


class Images(NamedTuple):
    X: Any
    y: NDArray[Any] | None
    files: Sequence[str] | None = None


def _opened(path: Path, use: Callable[[Any], Any]) -> Any:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return use(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {path}: {error}") from None


def _pixels(image: Any, shape: Shape) -> NDArray[np.uint8]:
    """Upright, scaled so that it just covers the shape, and cropped about its centre."""
    from PIL import Image, ImageOps

    channels, height, width = shape
    if image.format == "TIFF" and image.mode in ("I", "F"):  # signed, 32 bits or floats: no value stands for white
        (low, high), step = image.getextrema(), 256 if image.mode == "I" else 1
        if low < 0 or 0 < high <= step or high >= 256 * step:
            raise ValueError(f"its pixels, from {low:g} to {high:g}, have no known scale; save it with 8 or 16 bits")
    image.draft("RGB", (2 * max(height, width),) * 2)  # JPEG decodes much faster at a reduced size
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA") if "transparency" in image.info else image
    image = ImageOps.fit(image.convert("L" if channels == 1 else "RGB"), (width, height))
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


class ImageFiles:
    """Images that stay on disk. Indexing with a slice or with row numbers decodes them."""

    def __init__(self, paths: Sequence[Path], row_shape: Shape) -> None:
        self.paths, self.shape = np.array(paths, object), (len(paths), *row_shape)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> NDArray[np.uint8]:
        def decode(path: Path) -> NDArray[np.uint8]:
            return _opened(path, lambda image: _pixels(image, self.shape[1:]))

        with ThreadPoolExecutor(4) as pool:  # Pillow releases the GIL while it decodes
            return np.array(list(pool.map(decode, self.paths[rows])), np.uint8).reshape(-1, *self.shape[1:])

    @property
    def fingerprint(self) -> str:
        return repr([self.shape, *((path.name, path.stat().st_size) for path in self.paths)])


@dataclass(frozen=True)
class Normalized:
    """Images on disk, with what is done to each batch of them."""

    files: ImageFiles
    transform: Callable[[NDArray[np.uint8]], NDArray[np.float32]]

    @property
    def shape(self) -> Shape:
        return self.files.shape

    @property
    def fingerprint(self) -> str:
        return self.files.fingerprint

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        return self.transform(self.files[rows])


def read_images(path: Path, part: str, shape: Shape | None = None) -> Images | None:
    """The "train" or "test" part, or None if the path holds no images. Image files are brought to `shape`."""
    if path.suffix.lower() == ".mat":
        return _read_svhn(path)
    if path.is_file() and path.suffix.lower() in _SUFFIXES:
        return _read_files([path], None, path.parent, shape)
    if not path.is_dir():
        return None
    if any(path.glob("*_32x32.mat")):
        return _read_svhn(path / f"{part}_32x32.mat")
    if any(path.glob("*_batch*.bin")):
        batches = sorted(path.glob("data_batch_*.bin")) or [path / "data_batch_1.bin"]
        return _read_cifar(batches if part == "train" else [path / "test_batch.bin"], 1, path / "batches.meta.txt")
    if (path / "train.bin").exists() or (path / "test.bin").exists():
        return _read_cifar([path / f"{part}.bin"], 2, path / "fine_label_names.txt")
    return _read_folders(path, part, shape)


def _read_cifar(files: Sequence[Path], n_labels: int, names_file: Path) -> Images:
    """Each record is its labels, the finest last, then the red, green and blue planes."""
    size, parts = n_labels + math.prod(_CIFAR_SHAPE), []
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


def _read_folders(folder: Path, part: str, shape: Shape | None) -> Images | None:
    children = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    if any(name in children for name in _PARTS["train"]):
        found = [children[name] for name in _PARTS[part] if name in children]
        if not found:
            raise ValueError(f"there is no folder named {' or '.join(_PARTS[part])}")
        folder = next((each for each in found if any(map(Path.is_dir, each.iterdir()))), found[0])  # with labels
    visible = [child for child in sorted(folder.iterdir()) if not child.name.startswith((".", "__"))]
    paths = [
        path
        for child in visible
        for path in (sorted(child.rglob("*")) if child.is_dir() else [child])
        if path.suffix.lower() in _SUFFIXES and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    ]
    loose = [path for path in paths if path.parent == folder]
    if loose and len(loose) < len(paths):
        raise ValueError(f"{loose[0].name} is in no class's folder")
    labels = None if loose else np.array([path.relative_to(folder).parts[0] for path in paths])
    return _read_files(paths, labels, folder, shape) if paths else None


def _read_files(paths: Sequence[Path], labels: NDArray[Any] | None, root: Path, shape: Shape | None) -> Images:
    if shape is None:
        sides = [_opened(path, lambda image: min(image.size)) for path in paths[:: math.ceil(len(paths) / 50)]]
        shape = (3, *[min(statistics.median_low(sides), _LARGEST_DEFAULT_SIDE)] * 2)
    files = ImageFiles(paths, shape)
    X = files[:] if math.prod(files.shape) <= _MOST_IN_MEMORY else files
    return Images(X, labels, [path.relative_to(root).as_posix() for path in paths])
