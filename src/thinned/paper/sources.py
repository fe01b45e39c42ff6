"""Where each data set is: in the user's folder, or in a cache that the free ones are downloaded to."""

import hashlib
import os
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from thinned._support.files import replacing


class Source(NamedTuple):
    expected: str
    markers: tuple[str, ...]  # patterns, one of which matches in the data set's folder
    address: str  # of the files, or advice on getting them
    md5: dict[str, str] | None = None  # as the publishers and PyTorch give them


SOURCES = {
    "mnist": Source(
        "train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte, or .gz",
        ("train-images?idx3-ubyte*",),
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "cifar10": Source(
        "data_batch_1.bin to data_batch_5.bin, and test_batch.bin",
        ("data_batch_1.bin",),
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
    ),
    "cifar100": Source(
        "train.bin and test.bin, or folders train and test with a subfolder of images for each class",
        ("train.bin", "train/*/*.png"),
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
    ),
    "svhn": Source(
        "train_32x32.mat and test_32x32.mat, and optionally extra_32x32.mat",
        ("train_32x32.mat",),
        "http://ufldl.stanford.edu/housenumbers",
        {"train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373", "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3"},
    ),
    "imagenet": Source(
        "folders train and val, each with a subfolder of images for each class",
        ("train/*/*",),
        "ImageNet needs an account at image-net.org",
    ),
    "speech": Source(
        "TIMIT's folders TRAIN and TEST, or a folder recordings with files like 7_theo_3.wav",
        ("recordings/?_*_*.wav", "[Tt][Rr][Aa][Ii][Nn]/[Dd][Rr]?"),
        "TIMIT is licensed by the Linguistic Data Consortium (LDC93S1). The spoken digits, which stand in for it, "
        "are at github.com/Jakobovski/free-spoken-digit-dataset",
    ),
    "text": Source(
        "RCV1-v2's lyrl2004_tokens_*.dat and rcv1-v2.topics.qrels, or train.csv and test.csv with columns text and "
        "label; any may be .gz",
        ("lyrl2004_tokens_*", "train.csv*"),
        "RCV1-v2's token files are the online appendices of Lewis, Yang, Rose and Li (JMLR 5, 2004), under Reuters' "
        "terms. Reuters R52, which stands in for it, is distributed by Ana Cardoso-Cachopo",
    ),
}


@contextmanager
def opened(name: str, given: Path | None, log: Callable[[str], None]) -> Iterator[Path]:
    """The data set's folder: the given one, or one just inside it. Errors in reading it say what is expected."""
    source = SOURCES[name]
    root = given or _download(name, source, log)
    try:
        candidates = [root, *sorted(filter(Path.is_dir, root.iterdir()))]
        found = [folder for folder in candidates if any(any(folder.glob(marker)) for marker in source.markers)]
        if not found:
            raise ValueError("the data set is not there")
        yield found[0]
    except (OSError, ValueError, EOFError, OverflowError) as error:
        raise ValueError(f"cannot read {name} from {root}: {error}. Expected: {source.expected}") from error


def _download(name: str, source: Source, log: Callable[[str], None]) -> Path:
    if source.md5 is None:
        raise ValueError(f"{source.address}. Then pass --data, a folder with {source.expected}")
    folder = Path(os.environ.get("THINNED_CACHE") or Path.home() / ".cache" / "thinned") / name
    folder.mkdir(parents=True, exist_ok=True)
    for file_name, md5 in source.md5.items():
        path, url = folder / file_name, f"{os.environ.get('THINNED_MIRROR') or source.address}/{file_name}"
        if not (path.exists() and _md5(path) == md5):
            log(f"Downloading {url}")
            _fetch(url, path, md5)
        if file_name.endswith(".tar.gz") and not any(folder.glob("[!.]*/*")):
            with tempfile.TemporaryDirectory(prefix=".", dir=folder) as staging, tarfile.open(path) as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
                archive.extractall(staging)
                for part in Path(staging).iterdir():
                    part.replace(folder / part.name)
    return folder


def _fetch(url: str, path: Path, md5: str) -> None:
    try:
        with replacing(path) as temporary:
            with urllib.request.urlopen(url, timeout=60) as response, temporary.open("wb") as file:
                shutil.copyfileobj(response, file)
            if (found := _md5(temporary)) != md5:
                raise ValueError(f"its checksum is {found}, not {md5}")
    except (OSError, HTTPException, ValueError) as error:
        getattr(error, "close", bool)()  # an HTTP error holds its connection open
        raise ValueError(f"cannot download {url}: {error}. Get it another way, and pass --data") from None


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
