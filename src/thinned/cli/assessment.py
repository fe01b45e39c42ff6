"""What `thinned fit` says of the model that it has trained: its scores, the verdict and the report."""

import argparse
from typing import Any

from thinned.cli.console import say
from thinned.cli.evaluate import say_scores
from thinned.cli.inputs import FileInputs, FileOutputs, read_labelled
from thinned.cli.roles import likely_group
from thinned.cli.setting_options import as_options
from thinned.estimators import SupervisedEstimator
from thinned.report import diagnose, validation_scores
from thinned.report.diagnosis import diagnose_fit
from thinned.report.wording import HOLDS_FOR


def assess(
    model: SupervisedEstimator, X: FileInputs, y: FileOutputs, arguments: dict[str, Any], options: argparse.Namespace
) -> None:
    """`arguments` are the others that the fit had."""
    fitted, training = model.model_, (X, y) if options.compare else None
    validated = validation_scores(model) if fitted.held_out else {}
    for i, (kind, scores) in enumerate(validated.items()):
        say_scores("Later dates" if i else "Validation", scores, HOLDS_FOR[kind])
    if "similar rows" in validated and (name := likely_group(X)):
        say(f"Rows share values of {name!r}. New ones may score far worse: to find out, give --group {name!r}.")
    if options.test:
        test_set = read_labelled(options.test, options.target, options, fitted.encoder, fitted.targets)
        diagnosis = diagnose(model, *test_set, compare=training)
        say_scores("Test", diagnosis.scores)
    elif options.validation:
        diagnosis = diagnose(model, arguments["X_val"], arguments["y_val"], compare=training)
    elif validated:
        diagnosis = diagnose_fit(model, X, y, options.compare)
    elif options.report:
        raise ValueError("--report needs held-out rows: give --test, or leave early stopping on")
    else:
        return
    advice = f" Try {as_options(diagnosis.settings)}" if diagnosis.settings else ""
    scope = f", for {diagnosis.holds_for}" if diagnosis.verdict == "good fit" else ""
    say(f"Verdict: {diagnosis.verdict}{scope}. {' '.join(diagnosis.evidence)}{advice}")
    if options.report:
        diagnosis.to_html(options.report)
        say(f"Wrote {options.report}.")
