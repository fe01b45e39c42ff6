"""Write a prediction for each row of a data file, as CSV."""

import argparse
import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from thinned.cli.inputs import (
    add_reading_options,
    check_outputs,
    read_options,
    read_predictive_model,
    reading_like,
    shaped_for,
)

_MOST_CELLS = 2**21  # of the output, at a time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path)
    add("data", type=Path, help="- is standard input")
    add("-o", "--output", type=Path, default=Path("-"), metavar="OUT.csv", help="default: standard output")
    add("--coverage", type=float, metavar="SHARE", help="add intervals or sets of labels that are right this often")
    add("--id", "--keep", dest="keep", action="append", default=[], metavar="COLUMN", help="a column to carry through")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    """This goes around the estimators, since importing scikit-learn would take longer than a small prediction."""
    import pandas as pd

    from thinned._support.files import writing
    from thinned.data import stream_rows, write_csv
    from thinned.model.ensemble import Ensemble
    from thinned.model.predictor import Predictor
    from thinned.model.targets import Values

    check_outputs([options.output], [options.model, options.data])
    model = read_predictive_model(options.model).model
    predictor = Predictor(Ensemble(model.networks, model.targets, n_jobs=None), model.calibration)
    columns = _values if isinstance(model.targets, Values) else _labels

    def predicted(X: Any, kept: Any) -> Iterator[Any]:
        encoded = model.encoder.transform(shaped_for(model.encoder, X))
        step = _MOST_CELLS // model.targets.n_outputs + 1
        for start in range(0, len(kept), step):
            rows = slice(start, start + step)
            answers = pd.DataFrame(columns(predictor, encoded[rows], options.coverage))
            yield pd.concat([kept.iloc[rows].reset_index(drop=True), answers], axis=1)

    chunks = stream_rows(options.data, options=read_options(options), keep=options.keep, **reading_like(model.encoder))
    with writing(options.output) as file:
        write_csv((frame for chunk in chunks for frame in predicted(*chunk)), codecs.getwriter("utf-8")(file))


def _labels(predictor: Any, X: Any, coverage: float | None) -> dict[str, Any]:
    import numpy as np

    coder, probabilities = predictor.ensemble.targets, predictor.ensemble.mean(X)
    names, labels = coder.classes, coder.labels(probabilities)
    if coder.is_multilabel:
        names = np.array(coder.names or names)
        columns = {f"prediction_{name}": column for name, column in zip(names, labels.T, strict=True)}
    else:
        columns = {"prediction": labels}
    columns |= {f"probability_{name}": p for name, p in zip(names, probabilities.T.astype(np.float32), strict=True)}
    if coverage is not None:
        columns["set"] = ["|".join(map(str, names[members])) for members in predictor.sets(probabilities, coverage)]
    return columns


def _values(predictor: Any, X: Any, coverage: float | None) -> dict[str, Any]:
    coder, parts = predictor.ensemble.targets, {"prediction": predictor.ensemble.mean(X)}
    if coverage is not None:
        intervals = predictor.intervals(X, coverage)
        parts |= {"lower": intervals[..., 0], "upper": intervals[..., 1]}
    return {part + suffix: values[:, j] for j, suffix in enumerate(coder.suffixes) for part, values in parts.items()}
