"""Train a model on a data file, and save it."""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from thinned import ConvNet, DropoutClassifier, DropoutRegressor
from thinned._support import distributed
from thinned._support.files import is_standard_output, is_stream
from thinned._support.spill import spilling
from thinned.cli.assessment import assess
from thinned.cli.console import output_taken, say, say_table
from thinned.cli.inputs import (
    FileInputs,
    FileOutputs,
    as_images,
    check_outputs,
    labelled,
    read_labelled,
    read_options,
)
from thinned.cli.roles import assign_roles
from thinned.cli.setting_options import as_options, asks_for_convolutions, given_pretrained, given_settings
from thinned.cli.task import infer_task, without_stray_fractions
from thinned.data import DataWarning, read_dataset
from thinned.data.columns.rules import Rules
from thinned.estimators import SupervisedEstimator
from thinned.training.encoding import Data, Encoding

_MOST_COLUMNS_LISTED = 60
_SHOWN = (
    "hidden_layer_sizes",
    "dropout",
    "input_dropout",
    "l2",
    "l1",
    "weight_decay",
    "column_decay",
    "learning_rate_init",
    "max_iter",
    "n_networks",
)


def run(options: argparse.Namespace) -> None:

    for name, needed in (("compare", "report"), ("storage", "tune"), ("scoring", "tune")):
        if getattr(options, name) and getattr(options, needed) is None:
            raise ValueError(f"--{name} needs --{needed}")
    check_outputs(
        [options.output, options.report, options.checkpoint], [options.data, options.test, options.validation]
    )
    if options.checkpoint and is_stream(options.checkpoint):
        raise ValueError("--checkpoint must be a file, since it is read back")
    for path in (options.test, options.validation):
        if path and not is_stream(path):
            path.stat()
    with output_taken(any(map(is_standard_output, filter(None, (options.output, options.report))))), spilling():
        with _process_group(options):
            model, X, y, arguments = _prepare(options)
            model = _train(model, X, y, arguments, options)
            if distributed.rank():
                return
        assess(model, X, y, arguments, options)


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


def _prepare(options: argparse.Namespace) -> tuple[SupervisedEstimator, FileInputs, FileOutputs, dict[str, Any]]:
    """The estimator, and X, y and the other arguments for its fit."""
    reading = replace(read_options(options), column_types=dict(options.column))
    image_shape = options.image_size and (3, options.image_size, options.image_size)
    if image_shape is not None and options.image_size < 1:
        raise ValueError(f"--image-size {options.image_size} is not allowed: use at least 1")
    if (pretrained := given_pretrained(options)) and not image_shape:
        from thinned.engines.pytorch.backbone import own_side

        image_shape = (3, *[own_side(options.pretrained)] * 2)
    flatten = not asks_for_convolutions(options)
    data = read_dataset(options.data, options.target, options=reading, image_shape=image_shape, flatten=flatten)
    X, y = labelled(data, options.data)
    if image_shape and X.shape[1:] != image_shape and not pretrained:
        raise ValueError("--image-size is only for a folder of image files")
    has_own_labels = not hasattr(X, "columns")
    if has_own_labels and options.column:
        raise ValueError(f"{options.data} has no column names: leave out --column")
    if has_own_labels and options.target not in (None, ["y"]):
        warnings.warn(f"--target has no effect: {options.data} has labels of its own", stacklevel=1)
    has_images = len(X.shape) > 2 or not flatten
    X = as_images(X) if has_images else X
    settings = given_settings(options, min(X.shape[2:]) if has_images else None)

    task, reason = options.task, "as asked"
    if task is None and (options.loss or options.quantile is not None):
        task, reason = "regression", "as the loss is a regressor's"
    if task is None:
        X, y = without_stray_fractions(X, y)
        task, reason = infer_task(X, y)
    say(f"{X.shape[0]:,} rows. Task: {task} ({reason}).")
    X, y, split_settings, arguments = assign_roles(X, y, options)
    model, y = _estimator(task, y, settings | split_settings)
    if options.validation:
        arguments["X_val"], arguments["y_val"] = _read_validation_set(model, X, y, options)
    return model, X, y, arguments


def _estimator(task: str, y: FileOutputs, settings: dict[str, Any]) -> tuple[SupervisedEstimator, FileOutputs]:
    """Also gives y as that estimator takes it."""
    for name in ("class_weight",) if task == "regression" else ("loss", "quantile"):
        if name in settings:
            other = "classification" if task == "regression" else "regression"
            raise ValueError(f"--{name.replace('_', '-')} needs --task {other}")
    if task == "regression":
        implied: dict[str, Any] = {"loss": "quantile"} if "quantile" in settings else {}
        return DropoutRegressor(**implied | settings), y
    if y.ndim == 1 and y.dtype.kind == "f":
        y = y.astype(str)  # fractions, as labels
    if isinstance(weights := settings.get("class_weight"), dict):
        labels = {str(label): label for label in set(y)}
        settings["class_weight"] = {labels.get(label, label): weight for label, weight in weights.items()}
    return DropoutClassifier(**settings), y


def _read_validation_set(
    model: SupervisedEstimator, X: FileInputs, y: FileOutputs, options: argparse.Namespace
) -> tuple[FileInputs, FileOutputs]:
    """Its cells must be read as the training file's were, which takes an encoder before the fit has one."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the fit gives them
        encoder, targets = Encoding(model.task(), Data(X, y), model, Rules()).fit(init=None)
    return read_labelled(options.validation, options.target, options, encoder, targets)


def _train(
    model: SupervisedEstimator, X: FileInputs, y: FileOutputs, arguments: dict[str, Any], options: argparse.Namespace
) -> SupervisedEstimator:
    began = time.perf_counter()
    if options.tune is None:
        model.fit(X, y, **arguments)
    else:
        from thinned.tuning import tune  # Optuna takes a while to import

        say(f"Tuning for {options.tune:g} s.")
        search = tune(model, X, y, options.tune, storage=options.storage, scoring=options.scoring, **arguments)
        model = search.best_estimator_
        say(
            f"{len(search.trials_)} trials. Validation {options.scoring or 'loss'} {search.best_score_:.4f}; "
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
    if isinstance(net := model.recipe_.network, ConvNet):
        chosen |= {"hidden_layer_sizes": net.dense}
        normalised = ", with batch normalisation" if net.batch_norm else ""
        say(f"Convolutions of {', '.join(map(str, net.channels))} channels{normalised}.")
    if model.recipe_.augment:
        chosen["augment"] = model.recipe_.augment
    if len(shares := model.model_.shares) > 1:
        listed = ", ".join(f"{share:.0%}" for share in shares)
        say(f"A blend of {len(shares)} recipes ({listed}), in {len(model.networks_)} networks. The first is shown.")
    say(f"Settings: {as_options(chosen)}")
    say(f"Trained on the {model.engine_} engine in {time.perf_counter() - began:.1f} s. Saved {options.output}.")
    return model
