"""The image data sets, prepared as in the paper."""

from pathlib import Path

import numpy as np
from scipy.linalg import eigh

from thinned.data import read_dataset
from thinned.paper.lab import Lab
from thinned.paper.sources import opened
from thinned.paper.trial import Split

_ZCA_ROWS, _ZCA_FLOOR = 20_000, 0.1


def _read(folder: Path, image_shape: tuple[int, int, int] | None = None) -> Split:
    train, test = (read_dataset(folder, None, part=part, image_shape=image_shape) for part in ("train", "test"))
    if train.y is None or test.y is None:
        raise ValueError("the labels are missing")
    return Split(train.X, train.y, test.X, test.y)


def read_mnist(lab: Lab, whole: bool = False) -> Split:
    with opened("mnist", lab.data, lab.log) as folder:
        X, y, X_test, y_test = _read(folder) if whole else lab.sized(_read(folder))
    return Split(X / np.float32(255), y, X_test / np.float32(255), y_test)


def read_cifar(lab: Lab, name: str) -> Split:
    """With each image's contrast normalised, then whitened by ZCA."""
    with opened(name, lab.data, lab.log) as folder:
        split = lab.sized(_read(folder))
    train, test = (X[:].reshape(len(X), -1).astype(np.float32) for X in (split.X, split.X_test))
    for pixels in (train, test):
        pixels -= pixels.mean(axis=1, keepdims=True)
        pixels /= np.sqrt(10 + np.einsum("ij,ij->i", pixels, pixels)[:, None] / pixels.shape[1])
    mean = train.mean(axis=0)
    sample = train[:: len(train) // _ZCA_ROWS + 1] - mean
    variances, axes = eigh(sample.T @ sample / len(sample), driver="evd")  # unlike NumPy's, in float32
    whitening = (axes / np.sqrt(variances + _ZCA_FLOOR)) @ axes.T
    X, X_test = (((pixels - mean) @ whitening).reshape(-1, *split.X.shape[1:]) for pixels in (train, test))
    return split._replace(X=X, X_test=X_test)


def read_svhn(lab: Lab) -> Split:
    with opened("svhn", lab.data, lab.log) as folder:
        split = _read(folder)
        if lab.scale == "full" and (extra := folder / "extra_32x32.mat").exists():
            X, y, _ = read_dataset(extra, None)
            split = split._replace(X=np.concatenate([split.X, X]), y=np.concatenate([split.y, y]))
    return lab.sized(split)


def read_imagenet(lab: Lab, side: int) -> tuple[Split, bool]:
    """Also whether it is Tiny ImageNet, whose images keep their own side."""
    with opened("imagenet", lab.data, lab.log) as folder:
        is_tiny = (folder / "val" / "val_annotations.txt").exists()
        split = lab.sized(_read(folder, image_shape=None if is_tiny else (3, side, side)))
    if is_tiny and lab.device != "cpu":  # decoded once, or the GPU would wait for it in every epoch
        split = split._replace(X=split.X[:], X_test=split.X_test[:])
    return split, is_tiny
