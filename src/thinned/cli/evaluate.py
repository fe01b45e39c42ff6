"""Score a model on labelled data."""

import argparse
import json
import math

from thinned.cli.console import say
from thinned.cli.inputs import read_labelled, read_predictive_model
from thinned.estimators.loading import as_estimator
from thinned.report import scores
from thinned.report.class_scores import recalls
from thinned.report.wording import spelt_scores

_MOST_RECALLS_SHOWN = 10


def run(options: argparse.Namespace) -> None:

    model = as_estimator(read_predictive_model(options.model))
    X, y = read_labelled(options.data, options.target, options, model.encoder_, model.model_.targets)
    found = scores(model, X, y)
    if options.json:
        print(json.dumps({name: None if math.isnan(value) else value for name, value in found.items()}))
    else:
        say_scores("Scores", found)


def say_scores(title: str, found: dict[str, float], holds_for: str = "") -> None:
    parts = (f"{name} {value}" for name, value in spelt_scores(found).items())
    say(f"{title}, on {found['rows']:,} rows: {', '.join(parts)}." + (holds_for and f" This holds for {holds_for}."))
    if listed := [f"{value:.1%} for {name}" for name, value in recalls(found).items()]:
        which = "by class" if len(listed) <= _MOST_RECALLS_SHOWN else f"of the worst {_MOST_RECALLS_SHOWN} classes"
        say(f"Recall {which}: {', '.join(listed[:_MOST_RECALLS_SHOWN])}.")
