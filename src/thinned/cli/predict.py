"""Write a prediction for each row of a data file, as CSV."""

import argparse
import codecs
from collections.abc import Iterator
from typing import NamedTuple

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
from thinned.data.names import fold, listed
from thinned.model import Model
from thinned.model.explanation import Explainer
from thinned.model.inputs import column_labels
from thinned.model.targets import Classes

_MOST_CELLS = 2**21  # of the output, at a time


class _Threshold(NamedTuple):
    sought: list[int]  # columns of the probabilities
    probability: float


class _Request(NamedTuple):
    coverage: float | None
    threshold: _Threshold | None
    explainer: Explainer | None


def run(options: argparse.Namespace) -> None:
    """This goes around the estimators, since importing scikit-learn would take longer than a small prediction."""
    check_outputs([options.output], [options.model, options.data])
    model = read_predictive_model(options.model).model
    request = _Request(
        options.coverage, _threshold(model, options.threshold), Explainer(model) if options.explain else None
    )
    chunks = stream_rows(options.data, options=read_options(options), keep=options.keep, **reading_like(model.encoder))
    frames = (frame for X, kept in chunks for frame in _answers(model, X, kept, request))
    with writing(options.output) as file:
        write_csv(frames, codecs.getwriter("utf-8")(file))


def _threshold(model: Model, given: tuple[str, float] | None) -> _Threshold | None:
    if given is None:
        return None
    targets, (label, probability) = model.targets, given
    if not isinstance(targets, Classes):
        raise ValueError("--threshold needs a classifier, and this model predicts values")
    names = [str(name) for name in targets.column_labels.tolist()]
    matches = [j for j, name in enumerate(names) if name == label] or [
        j for j, name in enumerate(names) if fold(name) == fold(label)
    ]
    if label and matches:
        return _Threshold(matches[:1], probability)
    if label or (len(names) > 2 and not targets.is_multilabel):
        raise ValueError(f"--threshold needs LABEL={probability:g}, where the label is one of {listed(names)}")
    return _Threshold(list(range(len(names))) if targets.is_multilabel else [targets.positive], probability)


def _answers(model: Model, X: FileInputs, kept: pd.DataFrame, request: _Request) -> Iterator[pd.DataFrame]:
    encoded = model.encoder.transform(shaped_for(model.encoder, X))
    step = _MOST_CELLS // (model.targets.n_outputs * (model.encoder.n_features if request.explainer else 1)) + 1
    for start in range(0, len(kept), step):
        rows = slice(start, start + step)
        if isinstance(model.targets, Classes):
            columns = _labels(model, model.targets, encoded[rows], request)
        else:
            columns = model.targets.named_columns(_values(model, encoded[rows], request.coverage))
        if request.explainer:
            columns |= _parts(model, request.explainer, encoded[rows], columns)
        yield pd.concat([kept.iloc[rows].reset_index(drop=True), pd.DataFrame(columns)], axis=1)


def _labels(model: Model, targets: Classes, X: Matrix, request: _Request) -> dict[str, np.ndarray]:
    probabilities = deciding = model.predict(X)
    if request.threshold:
        sought, probability = request.threshold
        deciding = probabilities.copy()
        deciding[:, sought] = np.where(probabilities[:, sought] >= probability, np.inf, -np.inf)
    names, labels = targets.column_labels, targets.labels(deciding)
    if targets.is_multilabel:
        columns = {f"prediction_{name}": column for name, column in zip(names, labels.T, strict=True)}
    else:
        columns = {"prediction": labels}
    columns |= {f"probability_{name}": p for name, p in zip(names, probabilities.T.astype(np.float32), strict=True)}
    if request.coverage is not None:
        sets = model.sets(X, probabilities, request.coverage) | targets.are_predicted(deciding)
        columns["set"] = np.array(["|".join(map(str, names[members])) for members in sets], object)
    return columns


def _parts(model: Model, explainer: Explainer, X: Matrix, answers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With several outputs, each name ends in the output's. A classifier's `explained` names the class."""
    targets, columns = model.targets, {}
    labels = targets.column_labels
    if isinstance(targets, Classes) and not targets.is_multilabel:
        chosen = explainer.usual_choice(X) if len(labels) == 2 else targets.numbers(answers["prediction"], "y")[:, None]
        columns["explained"], suffixes = labels[chosen[:, 0]], [""]
    else:
        chosen = np.tile(np.arange(len(labels)), (X.shape[0], 1))
        suffixes = [f"_{label}" for label in labels] if len(labels) > 1 else [""]
    names = [*(f"part_{name}" for name in column_labels(model.encoder)), "baseline"]
    parts = explainer.contributions(X, chosen)
    return columns | {
        name + suffix: parts[:, k, j] for k, suffix in enumerate(suffixes) for j, name in enumerate(names)
    }


def _values(model: Model, X: Matrix, coverage: float | None) -> dict[str, np.ndarray]:
    predictions = model.predict(X)
    if coverage is None:
        return {"prediction": predictions}
    intervals = model.intervals(X, predictions, coverage)
    return {"prediction": predictions, "lower": intervals[..., 0], "upper": intervals[..., 1]}
