"""Reading the files that commands are given, and guarding them."""

import argparse
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for ambiguous files")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark")
    group.add_argument("--day-first", action="store_const", const=True, help="01/02 is the first of February")
    group.add_argument("--month-first", dest="day_first", action="store_const", const=False, help="01/02 is in January")
    group.add_argument("--encoding", metavar="NAME", help="the text encoding")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def read_options(options: argparse.Namespace) -> Any:
    from thinned.data import ReadOptions

    return ReadOptions(options.decimal, options.day_first, options.encoding, options.sheet)


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Before any work: each output can be written, and is neither an input nor another output."""
    taken = [path for path in inputs if path]
    for output in filter(None, outputs):
        if output.is_dir():
            raise ValueError(f"the output {output} is a folder: name a file")
        if not output.resolve().parent.is_dir():
            raise ValueError(f"the output {output} is in a folder that does not exist")
        if not os.access(output if output.exists() else output.resolve().parent, os.W_OK):
            raise ValueError(f"the output {output} cannot be written: permission denied")
        for path in taken:
            is_inside = output.exists() and path.resolve() in output.resolve().parents
            is_data = is_inside and output.suffix not in (".thinned", ".html", ".csv", ".onnx", ".checkpoint")
            if (
                is_data
                or output.resolve() == path.resolve()
                or (output.exists() and path.exists() and output.samefile(path))
            ):
                raise ValueError(f"the output {output} would overwrite {path}: choose another path")
        taken.append(output)


def read_predictive_model(path: Path) -> Any:
    from thinned.model.storage import read_model

    stored = read_model(path)
    if stored.estimator == "DenoisingAutoencoder":
        raise ValueError(f"{path} holds an autoencoder, which predicts nothing: use it from Python")
    return stored


def reading_like(encoder: Any) -> dict[str, Any]:
    """The readers' arguments that make a file match what the encoder was fitted on."""
    shape = getattr(encoder, "shape", None)
    if shape is None:
        return {"like": encoder}
    return {"like": None, "width": shape[0], "image_shape": shape if len(shape) == 3 else None}


def as_images(X: Any, shape: Sequence[int] | None = None) -> Any:
    """Rows of pixels, as idx and npz files hold them, as images: of that shape, or else square."""
    import numpy as np

    if len(X.shape) > 2:
        return X
    channels = shape[0] if shape else 1 if round(X.shape[1] ** 0.5) ** 2 == X.shape[1] else 3
    height, width = shape[1:] if shape else [round((X.shape[1] / channels) ** 0.5)] * 2
    if channels * height * width != X.shape[1]:
        raise ValueError(f"a conv net needs images, and {X.shape[1]} columns are not the pixels of one")
    return np.asarray(X).reshape(-1, height, width, channels).transpose(0, 3, 1, 2)


def shaped_for(encoder: Any, X: Any) -> Any:
    shape = getattr(encoder, "shape", ())
    if len(shape) == 3:
        return as_images(X, shape)
    return X[:].reshape(len(X), -1) if len(X.shape) > 2 else X


def take_rows(data: Any, rows: Any) -> Any:
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def labelled(dataset: Any, path: Path) -> tuple[Any, Any]:
    """X and y, without the rows whose target is missing."""
    import numpy as np
    import pandas as pd

    X, y, _ = dataset
    if y is None:
        raise ValueError(f"{path} has no labels: name the column to predict with --target")
    has_target = ~np.asarray(pd.isna(y)).reshape(len(y), -1).any(axis=1)
    if has_target.all():
        return X, y
    if not has_target.any():
        raise ValueError(f"{path}: the target is empty in every row")
    warnings.warn(f"skipped {np.sum(~has_target):,} of {len(y):,} rows of {path}, which have no target", stacklevel=1)
    X, y = take_rows(X, np.flatnonzero(has_target)), take_rows(y, np.flatnonzero(has_target))
    is_whole = np.asarray(y).dtype.kind == "f" and not (np.asarray(y) % 1).any() and np.abs(np.asarray(y)).max() < 2**53
    return X, y.astype(np.int64) if is_whole else y


def read_test_set(model: Any, path: Path, target: Sequence[str] | None, options: argparse.Namespace) -> tuple[Any, Any]:
    """Read as the training data was, with labels spelt as the model spells them."""
    import numpy as np

    from thinned.data import read_dataset
    from thinned.data.table import fold

    target, reading = target or model.target_names_, read_options(options)
    classes = getattr(model, "classes_", np.empty(0))
    has_names = classes.dtype.kind in "OUb"
    if has_names and target:
        reading = replace(reading, column_types=dict.fromkeys(target, "category"))
    X, y = labelled(read_dataset(path, target, options=reading, part="test", **reading_like(model.encoder_)), path)
    if has_names:
        spellings = {fold(str(label)): label for label in classes} | {str(label): label for label in classes}
        y = np.array([spellings.get(str(label), spellings.get(fold(str(label)), label)) for label in y], object)
    return shaped_for(model.encoder_, X), y
