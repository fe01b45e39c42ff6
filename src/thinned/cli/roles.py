"""Columns that tell how to weigh and split the rows: --weight, --group and --time."""

import argparse
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thinned.cli.inputs import FileInputs, FileOutputs
from thinned.data.columns.identifiers import is_named_like_group
from thinned.data.names import find_columns, fold
from thinned.data.table import take_rows
from thinned.training.dates import splits_in_time

_MOST_FOR_SEVERAL_SPLITS = 100_000  # rows; as for folds


class Roles(NamedTuple):
    X: FileInputs  # in the order of the time, if one is given
    y: FileOutputs
    settings: dict[str, Any]
    arguments: dict[str, Any]  # of `fit`


def assign_roles(X: FileInputs, y: FileOutputs, options: argparse.Namespace) -> Roles:
    """A weight or a group is no input, unless --column gives it a kind. A time stays one."""
    given = {role: name for role in ("weight", "group", "time") if (name := getattr(options, role)) is not None}
    if not given:
        return Roles(X, y, {}, {})
    if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame):
        raise ValueError(f"{options.data} has no column names: leave out --{next(iter(given))}")
    if options.time and options.group:
        raise ValueError("give --time to predict later rows, or --group to predict new groups, but not both")
    if options.validation and (options.time or options.group):
        raise ValueError("--validation takes the place of held-out rows: leave out --group and --time")
    columns = X.columns.tolist()
    names = dict(zip(given, (columns[j] for j in find_columns(list(given.values()), columns)), strict=True))
    settings: dict[str, Any] = {}
    if "time" in names:
        times = _times(X[names["time"]])
        order = np.argsort(times, kind="stable")  # the order of the rows is how a fit knows that its splits are in time
        n_splits = options.n_networks or (5 if len(X) <= _MOST_FOR_SEVERAL_SPLITS else 1)
        settings["cv"] = splits_in_time(times[order], n_splits)
        if not settings["cv"]:
            raise ValueError(f"--time {names['time']}: all the rows have one time, so none are later than others")
    arguments: dict[str, Any] = {}
    if "weight" in names:
        arguments["sample_weight"] = _weights(X[names["weight"]])
    if "group" in names:
        arguments["groups"] = _groups(X[names["group"]])
    if "time" in names:
        X, y, arguments = (
            take_rows(X, order),
            y.iloc[order],
            {name: values[order] for name, values in arguments.items()},
        )
    typed = {fold(name) for name, _ in options.column}
    if unused := [names[role] for role in ("weight", "group") if role in names and fold(names[role]) not in typed]:
        settings["column_types"] = dict.fromkeys(unused, "ignore")
    return Roles(X, y, settings, arguments)


def likely_group(X: FileInputs) -> str | None:
    """The first column that is named like a group and whose values recur, as a patient's do over several visits."""
    for name, values in X.items() if isinstance(X, pd.DataFrame) else ():
        if is_named_like_group(str(name)) and 10 <= values.nunique() <= len(values) / 2:
            return str(name)
    return None


def _times(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "iufM":
        raise ValueError(
            f"--time needs dates or numbers, and column {column.name!r} holds neither; see --column NAME=date"
        )
    _refuse_gaps(column, "--time")
    return column.to_numpy()


def _weights(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        raise ValueError(f"--weight needs numbers, and column {column.name!r} holds something else")
    _refuse_gaps(column, "--weight")
    if (column < 0).any():
        raise ValueError(f"--weight: column {column.name!r} is negative in row {column.index[column < 0][0] + 1}")
    return column.to_numpy(float)


def _groups(column: pd.Series) -> np.ndarray:
    """As for categories, letter case and outer spaces make no difference."""
    labels = (
        column
        if column.dtype.kind in "biufM"
        else column.map(lambda label: fold(str(label)) or None, na_action="ignore")
    )
    _refuse_gaps(labels, "--group")
    return pd.factorize(labels)[0]


def _refuse_gaps(column: pd.Series, option: str) -> None:
    if column.isna().any():
        row = column.index[column.isna()][0] + 1
        raise ValueError(f"{option}: column {column.name!r} has a gap in row {row}. Fill it, or drop the row")
