"""Score a model on labelled data."""

import argparse
import json
import math

from thinned.cli.console import say
from thinned.cli.inputs import read_predictive_model, read_test_set
from thinned.estimators.loading import as_estimator
from thinned.report import scores
from thinned.report.class_scores import recalls, without_recalls

_PERCENTAGES = ("accuracy", "error", "top5_error", "label_error", "balanced_accuracy")
_MOST_RECALLS_SHOWN = 10


def run(options: argparse.Namespace) -> None:

    model = as_estimator(read_predictive_model(options.model))
    X, y = read_test_set(model.model_, options.data, options.target, options)
    found = scores(model, X, y)
    if options.json:
        print(json.dumps({name: None if math.isnan(value) else value for name, value in found.items()}))
    else:
        say_scores("Scores", found)


def say_scores(title: str, found: dict[str, float]) -> None:
    names = {"top5_error": "top-5 error", "rmse": "RMSE", "mae": "MAE", "r2": "R2", "roc_auc": "ROC AUC"}
    if "top5_error" in found:
        names["error"] = "top-1 error"
    parts = (
        f"{names.get(name, name.replace('_', ' '))} {value:{'.2%' if name in _PERCENTAGES else '.5g'}}"
        for name, value in without_recalls(found).items()
        if name != "rows" and not math.isnan(value)
    )
    say(f"{title}, on {found['rows']:,} rows: {', '.join(parts)}.")
    if listed := [f"{value:.1%} for {name}" for name, value in recalls(found).items()]:
        which = "by class" if len(listed) <= _MOST_RECALLS_SHOWN else f"of the worst {_MOST_RECALLS_SHOWN} classes"
        say(f"Recall {which}: {', '.join(listed[:_MOST_RECALLS_SHOWN])}.")
