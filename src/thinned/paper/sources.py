"""Where each data set is: in the user's folder, or in a cache that the free ones are downloaded to."""

import os
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlretrieve

import pooch


class Origin(NamedTuple):
    expected: str
    markers: tuple[str, ...]  # patterns, one of which matches in the data set's folder
    address: str  # of the files, or advice on getting them
    md5: dict[str, str] | None = None  # as the publishers and PyTorch give them


ORIGINS = {
    "mnist": Origin(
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
    "cifar10": Origin(
        "data_batch_1.bin to data_batch_5.bin, and test_batch.bin",
        ("data_batch_1.bin",),
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
    ),
    "cifar100": Origin(
        "train.bin and test.bin, or folders train and test with a subfolder of images for each class",
        ("train.bin", "train/*/*.png"),
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
    ),
    "svhn": Origin(
        "train_32x32.mat and test_32x32.mat, and optionally extra_32x32.mat",
        ("train_32x32.mat",),
        "http://ufldl.stanford.edu/housenumbers",
        {"train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373", "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3"},
    ),
    "imagenet": Origin(
        "folders train and val, each with a subfolder of images for each class, or Tiny ImageNet as it is distributed",
        ("train/*/*",),
        "ImageNet needs an account at image-net.org. Tiny ImageNet, which stands in for it, is tiny-imagenet-200.zip "
        "of Stanford's course CS231n",
    ),
    "speech": Origin(
        "TIMIT's folders TRAIN and TEST, its sample's folders like dr1-fvmh0, or a folder recordings with files like "
        "7_theo_3.wav",
        ("recordings/?_*_*.wav", "[Tt][Rr][Aa][Ii][Nn]/[Dd][Rr]?", "dr?-*/*.wav"),
        "TIMIT is licensed by the Linguistic Data Consortium (LDC93S1). A free sample is among NLTK's corpora, and "
        "the spoken digits are at github.com/Jakobovski/free-spoken-digit-dataset",
    ),
    "text": Origin(
        "RCV1-v2's lyrl2004_tokens_*.dat and rcv1-v2.topics.qrels, or train.csv and test.csv with columns text and "
        "label, any of which may be .gz; or the folders 20news-bydate-train and 20news-bydate-test",
        ("lyrl2004_tokens_*", "train.csv*", "20news-bydate-train"),
        "RCV1-v2's token files are the online appendices of Lewis, Yang, Rose and Li (JMLR 5, 2004), under Reuters' "
        "terms. 20 Newsgroups, which stands in for it, is 20news-bydate.tar.gz at qwone.com/~jason/20Newsgroups",
    ),
}


@contextmanager
def opened(name: str, given: Path | None, log: Callable[[str], None]) -> Iterator[Path]:
    """The data set's folder: the given one, or one just inside it. Errors in reading it say what is expected."""
    origin = ORIGINS[name]
    root = given or _download(name, origin, log)
    try:
        candidates = [root, *sorted(filter(Path.is_dir, root.iterdir()))]
        found = [folder for folder in candidates if any(any(folder.glob(marker)) for marker in origin.markers)]
        if not found:
            raise ValueError("the data set is not there")
        yield found[0]
    except (OSError, ValueError, EOFError, OverflowError) as error:
        raise ValueError(f"cannot read {name} from {root}: {error}. Expected: {origin.expected}") from error


def _download(name: str, origin: Origin, log: Callable[[str], None]) -> Path:
    if origin.md5 is None:
        raise ValueError(f"{origin.address}. Then pass --data, a folder with {origin.expected}")
    folder = Path(os.environ.get("THINNED_CACHE") or Path.home() / ".cache" / "thinned") / name
    folder.mkdir(parents=True, exist_ok=True)

    def transfer(url: str, temporary: str, _: object) -> None:
        log(f"Downloading {url}")
        Path(temporary).unlink()  # only its owner could read it, and a cache may be shared
        if url.startswith("http"):
            # Not streamed, since pooch would leave the connection of an error response open.
            pooch.HTTPDownloader(chunk_size=2**20, timeout=60, stream=False)(url, temporary, None)
        else:  # a mirror on disk, which pooch does not read
            urlretrieve(url, temporary)

    pooch.get_logger().setLevel("WARNING")  # progress goes to `log` alone
    for file_name, md5 in origin.md5.items():
        url = f"{os.environ.get('THINNED_MIRROR') or origin.address}/{file_name}"
        try:
            pooch.retrieve(url, f"md5:{md5}", file_name, folder, downloader=transfer)
        except (OSError, ValueError) as error:
            problem = f"its checksum is not {md5}" if "known hash" in str(error) else error
            raise ValueError(f"cannot download {url}: {problem}. Get it another way, and pass --data") from None
        if file_name.endswith(".tar.gz") and not any(folder.glob("[!.]*/*")):
            _unpack(folder / file_name)
    return folder


def _unpack(path: Path) -> None:
    """Through a hidden folder, since pooch's own unpacking leaves half a file behind if it is interrupted."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as staging, tarfile.open(path) as archive:
        archive.extractall(staging, filter="data")
        for part in Path(staging).iterdir():
            part.replace(path.parent / part.name)
