"""Write a prediction for each row of a data file, as CSV."""

import argparse
import sys
from pathlib import Path
from typing import Any

from thinned.cli.inputs import (
    add_reading_options,
    check_outputs,
    load_predictor,
    read_options,
    reading_like,
    shaped_for,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path)
    add("data", type=Path)
    add("-o", "--output", type=Path, metavar="OUT.csv", help="default: standard output")
    add("--coverage", type=float, metavar="SHARE", help="add intervals or sets of labels that are right this often")
    add("--id", "--keep", dest="keep", action="append", default=[], metavar="COLUMN", help="a column to carry through")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    import pandas as pd

    from thinned.data import stream_rows, write_csv
    from thinned.files import replacing

    check_outputs([options.output], [options.model, options.data])
    model = load_predictor(options.model)
    columns = _labels if hasattr(model, "classes_") else _values
    chunks = stream_rows(options.data, options=read_options(options), keep=options.keep, **reading_like(model))
    frames = (
        pd.concat([kept, pd.DataFrame(columns(model, shaped_for(model, X), options.coverage))], axis=1)
        for X, kept in chunks
    )
    if options.output is None:
        write_csv(frames, sys.stdout)
        return
    with replacing(options.output) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        write_csv(frames, file)


def _labels(model: Any, X: Any, coverage: float | None) -> dict[str, Any]:
    import numpy as np

    probabilities = model.predict_proba(X)
    if model.is_multilabel_:
        names = np.array(model.target_names_ or model.classes_)
        columns = {f"prediction_{name}": (p > 0.5).astype(int) for name, p in zip(names, probabilities.T, strict=True)}
    else:
        names = model.classes_
        columns = {"prediction": names[probabilities.argmax(axis=1)]}
    columns |= {f"probability_{name}": p for name, p in zip(names, probabilities.T.astype(np.float32), strict=True)}
    if coverage is not None:
        columns["set"] = ["|".join(map(str, names[members])) for members in model.predict_set(X, coverage)]
    return columns


def _values(model: Any, X: Any, coverage: float | None) -> dict[str, Any]:
    parts = {"prediction": model.predict(X)}
    if coverage is not None:
        intervals = model.predict_interval(X, coverage)
        parts |= {"lower": intervals[..., 0], "upper": intervals[..., 1]}
    if parts["prediction"].ndim == 1:
        return parts
    names = model.target_names_ or range(parts["prediction"].shape[1])
    return {f"{part}_{name}": values[:, j] for j, name in enumerate(names) for part, values in parts.items()}
