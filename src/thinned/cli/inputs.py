"""Reading the files that commands are given, and guarding them."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from thinned._support.files import is_standard_output, is_stream
from thinned.data import Dataset, ReadOptions, read_dataset
from thinned.data.cells.problems import warn
from thinned.data.files.body import as_ranges
from thinned.data.files.labels import whole_as_integers
from thinned.data.names import fold
from thinned.data.table import take_rows
from thinned.model.inputs import ArrayEncoder, InputEncoder
from thinned.model.storage import Stored, read_model
from thinned.model.targets import Targets

# X and y, as the readers give them.
type FileInputs = pd.DataFrame | np.ndarray | sparse.csr_array
type FileOutputs = pd.Series | pd.DataFrame | np.ndarray


def read_options(options: argparse.Namespace) -> ReadOptions:

    names = ("decimal", "day_first", "encoding", "sheet", "header", "separator")
    return ReadOptions(**{name: getattr(options, name) for name in names})


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Before any work: each output can be written, and is neither an input nor another output."""

    if [str(path) for path in inputs].count("-") > 1 or sum(map(is_standard_output, filter(None, outputs))) > 1:
        raise ValueError("only one input and one output can be '-'")
    taken = [path for path in inputs if path and not is_stream(path)]
    for output in filter(None, outputs):
        if is_stream(output):
            continue
        if output.is_dir():
            raise ValueError(f"the output {output} is a folder: name a file")
        if not output.resolve().parent.is_dir():
            raise ValueError(f"the output {output} is in a folder that does not exist")
        if not os.access(output if output.exists() else output.resolve().parent, os.W_OK):
            raise ValueError(f"the output {output} cannot be written: permission denied")
        for path in taken:
            is_inside = output.exists() and path.resolve() in output.resolve().parents
            is_data = is_inside and output.suffix not in (".thinned", ".html", ".csv", ".onnx", ".checkpoint")
            is_linked = output.exists() and path.exists() and output.samefile(path)
            if is_data or is_linked or output.resolve() == path.resolve():
                raise ValueError(f"the output {output} would overwrite {path}: choose another path")
        taken.append(output)


def read_predictive_model(path: Path) -> Stored:

    stored = read_model(path)
    if stored.estimator == "DenoisingAutoencoder":
        raise ValueError(f"{path} holds an autoencoder, which predicts nothing: use it from Python")
    return stored


def reading_like(encoder: InputEncoder) -> dict[str, Any]:
    """The readers' arguments that make a file match what the encoder was fitted on."""
    if not isinstance(encoder, ArrayEncoder):
        return {"like": encoder}
    shape = encoder.shape
    if len(shape) == 1:
        return {"like": None, "width": shape[0]}
    image_shape = shape if len(shape) == 3 else None
    return {"like": None, "image_shape": image_shape, "image_bits": encoder.image_bits, "flatten": False}


def as_images(X: FileInputs, shape: Sequence[int] | None = None) -> FileInputs:
    """Images with their channels first. Rows of pixels take that shape, or else are taken to be square."""

    if len(X.shape) == 4:
        is_as_wanted = X.shape[1:] == tuple(shape) if shape else X.shape[1] <= X.shape[3]
        return X if is_as_wanted or not isinstance(X, np.ndarray) else X.transpose(0, 3, 1, 2)
    if len(X.shape) == 3:
        return X[:, None]
    if len(X.shape) != 2:
        raise ValueError(f"a conv net needs images, and a row of shape {X.shape[1:]} is not one")
    channels = shape[0] if shape else 1 if round(X.shape[1] ** 0.5) ** 2 == X.shape[1] else 3
    height, width = shape[1:] if shape else [round((X.shape[1] / channels) ** 0.5)] * 2
    if channels * height * width != X.shape[1]:
        raise ValueError(f"a conv net needs images, and {X.shape[1]} columns are not the pixels of one")
    X = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    return X.reshape(-1, height, width, channels).transpose(0, 3, 1, 2)


def shaped_for(encoder: InputEncoder, X: FileInputs) -> FileInputs:
    shape = getattr(encoder, "shape", ())
    if len(shape) == 3:
        return as_images(X, shape)
    return X[:].reshape(len(X), -1) if len(X.shape) > 2 and len(shape) < 2 else X


def labelled(dataset: Dataset, path: Path) -> tuple[FileInputs, FileOutputs]:
    """X and y, without the rows whose target is missing."""

    X, y, _ = dataset
    if y is None:
        raise ValueError(f"{path} has no labels: name the column to predict with --target")
    has_target = ~np.asarray(pd.isna(y)).reshape(len(y), -1).any(axis=1)
    if has_target.all():
        return X, y
    if not has_target.any():
        raise ValueError(f"{path}: the target is empty in every row")
    skipped, rows = np.flatnonzero(~has_target), np.flatnonzero(has_target)
    warn(f"skipped {len(skipped):,} of {len(y):,} rows of {path}, which have no target: {as_ranges(skipped + 1)}")
    return take_rows(X, rows), whole_as_integers(take_rows(y, rows))


def read_labelled(
    path: Path, target: Sequence[str] | None, options: argparse.Namespace, encoder: InputEncoder, targets: Targets
) -> tuple[FileInputs, FileOutputs]:
    """Read as the training data was, with labels spelt as the `targets` spell them."""
    target, reading = target or targets.names, read_options(options)
    classes = getattr(targets, "classes", np.empty(0))
    has_names = classes.dtype.kind in "OUb"
    if has_names and target:
        reading = replace(reading, column_types=dict.fromkeys(target, "category"))
    X, y = labelled(read_dataset(path, target, options=reading, part="test", **reading_like(encoder)), path)
    if has_names:
        spellings = {fold(str(label)): label for label in classes} | {str(label): label for label in classes}
        y = np.array([spellings.get(str(label), spellings.get(fold(str(label)), label)) for label in y], object)
    return shaped_for(encoder, X), y
