"""Write a prediction for each row of a data file, as CSV."""

import argparse
import codecs
from collections.abc import Iterator

import numpy as np
import pandas as pd

from thinned._support.files import writing
from thinned._support.types import Matrix
from thinned.cli.inputs import (
    FileInputs,
    check_outputs,
    read_options,
    read_predictive_model,
    reading_like,
    shaped_for,
)
from thinned.data import stream_rows, write_csv
from thinned.model import Model
from thinned.model.targets import Classes

_MOST_CELLS = 2**21  # of the output, at a time


def run(options: argparse.Namespace) -> None:
    """This goes around the estimators, since importing scikit-learn would take longer than a small prediction."""
    check_outputs([options.output], [options.model, options.data])
    model = read_predictive_model(options.model).model
    chunks = stream_rows(options.data, options=read_options(options), keep=options.keep, **reading_like(model.encoder))
    frames = (frame for X, kept in chunks for frame in _answers(model, X, kept, options.coverage))
    with writing(options.output) as file:
        write_csv(frames, codecs.getwriter("utf-8")(file))


def _answers(model: Model, X: FileInputs, kept: pd.DataFrame, coverage: float | None) -> Iterator[pd.DataFrame]:
    encoded = model.encoder.transform(shaped_for(model.encoder, X))
    step = _MOST_CELLS // model.targets.n_outputs + 1
    for start in range(0, len(kept), step):
        rows = slice(start, start + step)
        if isinstance(model.targets, Classes):
            columns = _labels(model, model.targets, encoded[rows], coverage)
        else:
            columns = model.targets.named_columns(_values(model, encoded[rows], coverage))
        yield pd.concat([kept.iloc[rows].reset_index(drop=True), pd.DataFrame(columns)], axis=1)


def _labels(model: Model, targets: Classes, X: Matrix, coverage: float | None) -> dict[str, np.ndarray]:
    probabilities = model.predict(X)
    names, labels = targets.column_labels, targets.labels(probabilities)
    if targets.is_multilabel:
        columns = {f"prediction_{name}": column for name, column in zip(names, labels.T, strict=True)}
    else:
        columns = {"prediction": labels}
    columns |= {f"probability_{name}": p for name, p in zip(names, probabilities.T.astype(np.float32), strict=True)}
    if coverage is not None:
        sets = ["|".join(map(str, names[members])) for members in model.sets(probabilities, coverage)]
        columns["set"] = np.array(sets, object)
    return columns


def _values(model: Model, X: Matrix, coverage: float | None) -> dict[str, np.ndarray]:
    if coverage is None:
        return {"prediction": model.predict(X)}
    intervals = model.intervals(X, coverage)
    return {"prediction": model.predict(X), "lower": intervals[..., 0], "upper": intervals[..., 1]}
