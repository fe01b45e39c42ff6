"""Score a model on labelled data."""

import argparse
import json
from pathlib import Path
from typing import Any

from thinned.cli.console import say
from thinned.cli.inputs import add_reading_options, read_predictive_model, read_test_set

_PERCENTAGES = ("accuracy", "error", "top5_error", "label_error")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="- is standard input; of a folder that has both, the test part is used")
    parser.add_argument("--target", action="append", metavar="COLUMN", help="if not named as it was in training")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    from thinned.estimators.loading import as_estimator
    from thinned.report import scores

    model = as_estimator(read_predictive_model(options.model))
    X, y = read_test_set(model, options.data, options.target, options)
    if options.json:
        print(json.dumps({name: value if value == value else None for name, value in scores(model, X, y).items()}))
    else:
        say_scores("Scores", model, X, y)


def say_scores(title: str, model: Any, X: Any, y: Any) -> None:
    from thinned.report import scores

    found = scores(model, X, y)
    n_rows, names = found.pop("rows"), {"top5_error": "top-5 error", "rmse": "RMSE", "mae": "MAE", "r2": "R2"}
    if "top5_error" in found:
        names["error"] = "top-1 error"
    parts = (
        f"{names.get(name, name.replace('_', ' '))} {value:{'.2%' if name in _PERCENTAGES else '.5g'}}"
        for name, value in found.items()
    )
    say(f"{title}, on {n_rows:,} rows: {', '.join(parts)}.")
