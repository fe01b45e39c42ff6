"""Train a model on a data file, and save it."""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from thinned import DropoutClassifier, DropoutRegressor
from thinned._support import distributed
from thinned._support.files import is_standard_output, is_stream
from thinned.cli.console import output_taken, say, say_table
from thinned.cli.evaluate import say_scores
from thinned.cli.inputs import (
    FileInputs,
    FileOutputs,
    as_images,
    check_outputs,
    labelled,
    read_options,
    read_test_set,
)
from thinned.cli.setting_options import as_options, asks_for_convolutions, given_settings
from thinned.cli.task import infer_task, without_stray_fractions
from thinned.data import read_dataset
from thinned.data.table import take_rows
from thinned.estimators import SupervisedEstimator
from thinned.report import diagnose
from thinned.report.diagnosis import held_out_network

_MOST_COLUMNS_LISTED = 60
_SHOWN = (
    "hidden_layer_sizes",
    "dropout",
    "input_dropout",
    "l2",
    "weight_decay",
    "learning_rate_init",
    "max_iter",
    "n_networks",
)


def run(options: argparse.Namespace) -> None:

    for name, needed in (("compare", "report"), ("storage", "tune")):
        if getattr(options, name) and getattr(options, needed) is None:
            raise ValueError(f"--{name} needs --{needed}")
    check_outputs([options.output, options.report, options.checkpoint], [options.data, options.test])
    if options.checkpoint and is_stream(options.checkpoint):
        raise ValueError("--checkpoint must be a file, since it is read back")
    if options.test and not is_stream(options.test):
        options.test.stat()
    with output_taken(any(map(is_standard_output, filter(None, (options.output, options.report))))):
        with _process_group(options):
            model, X, y = _prepare(options)
            model = _train(model, X, y, options)
            if distributed.rank():
                return
        _assess(model, X, y, options)


@contextmanager
def _process_group(options: argparse.Namespace) -> Iterator[None]:
    """Join the other processes, if torchrun started several."""
    if int(os.environ.get("WORLD_SIZE", "1")) < 2:
        yield
        return
    if options.engine == "sparse":
        raise ValueError("--engine sparse trains in one process: leave it out, or don't use torchrun")
    # Imported later, this module would keep the group alive, and the group's threads could abort the process at exit.
    import torch.distributed.nn

    device = options.device
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl" if device and device.startswith("cuda") else "gloo")
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def _prepare(options: argparse.Namespace) -> tuple[SupervisedEstimator, FileInputs, FileOutputs]:

    reading = replace(read_options(options), column_types=dict(options.column))
    image_shape = options.image_size and (3, options.image_size, options.image_size)
    if image_shape is not None and options.image_size < 1:
        raise ValueError(f"--image-size {options.image_size} is not allowed: use at least 1")
    flatten = not asks_for_convolutions(options)
    data = read_dataset(options.data, options.target, options=reading, image_shape=image_shape, flatten=flatten)
    X, y = labelled(data, options.data)
    if image_shape and X.shape[1:] != image_shape:
        raise ValueError("--image-size is only for a folder of image files")
    has_own_labels = not hasattr(X, "columns")
    if has_own_labels and options.column:
        raise ValueError(f"{options.data} has no column names: leave out --column")
    if has_own_labels and options.target not in (None, ["y"]):
        warnings.warn(f"--target has no effect: {options.data} has labels of its own", stacklevel=1)
    settings = given_settings(options, has_images=len(X.shape) > 2)
    X = as_images(X) if "network" in settings else X

    task, reason = options.task, "as asked"
    if task is None:
        X, y = without_stray_fractions(X, y)
        task, reason = infer_task(X, y)
    say(f"{X.shape[0]:,} rows. Task: {task} ({reason}).")
    if task == "regression":
        if "class_weight" in settings:
            raise ValueError("--class-weight needs --task classification")
        return DropoutRegressor(**settings), X, y
    if y.ndim == 1 and y.dtype.kind == "f":
        y = y.astype(str)  # fractions, as labels
    if isinstance(weights := settings.get("class_weight"), dict):
        labels = {str(label): label for label in set(y)}
        settings["class_weight"] = {labels.get(label, label): weight for label, weight in weights.items()}
    return DropoutClassifier(**settings), X, y


def _train(
    model: SupervisedEstimator, X: FileInputs, y: FileOutputs, options: argparse.Namespace
) -> SupervisedEstimator:
    began = time.perf_counter()
    if options.tune is None:
        model.fit(X, y)
    else:
        from thinned.tuning import tune  # Optuna takes a while to import

        say(f"Tuning for {options.tune:g} s.")
        search = tune(model, X, y, options.tune, storage=options.storage)
        model = search.best_estimator_
        say(
            f"{len(search.trials_)} trials. Validation loss {search.best_score_:.4f}; "
            f"{search.default_score_:.4f} at the defaults."
        )
    model.save(options.output)
    columns = model.encoder_.describe()
    if len(columns) > _MOST_COLUMNS_LISTED:
        kinds = [kind for _, kind, _ in columns]
        say("Columns: " + ", ".join(f"{kinds.count(kind):,} {kind}" for kind in dict.fromkeys(kinds)) + ".")
        columns = [column for column in columns if column[1] != "number" and hasattr(X, "columns")]
        columns = columns[:_MOST_COLUMNS_LISTED]
    say_table(columns, indent="  ")
    chosen = {name: getattr(model.recipe_, name) for name in _SHOWN}
    chosen |= {name: chosen[name][0] for name in ("dropout", "learning_rate_init") if len(set(chosen[name])) == 1}
    say(f"Settings: {as_options(chosen)}")
    say(f"Trained on the {model.engine_} engine in {time.perf_counter() - began:.1f} s. Saved {options.output}.")
    return model


def _assess(model: SupervisedEstimator, X: FileInputs, y: FileOutputs, options: argparse.Namespace) -> None:

    training = X, y
    if options.test:
        X_held, y_held = read_test_set(model.model_, options.test, options.target, options)
    elif found := held_out_network(model):
        model, rows = found
        X_held, y_held = take_rows(X, rows), take_rows(y, rows)
        others = np.setdiff1d(np.arange(len(y)), rows)
        training = (take_rows(X, others), take_rows(y, others)) if options.compare else training
    elif options.report:
        raise ValueError("--report needs held-out rows: give --test, or leave early stopping on")
    else:
        return
    diagnosis = diagnose(model, X_held, y_held, compare=training if options.compare else None)
    say_scores("Test" if options.test else "Validation", diagnosis.scores)
    advice = f" Try {as_options(diagnosis.settings)}" if diagnosis.settings else ""
    say(f"Verdict: {diagnosis.verdict}. {diagnosis.evidence[0]}{advice}")
    if options.report:
        diagnosis.to_html(options.report)
        say(f"Wrote {options.report}.")
