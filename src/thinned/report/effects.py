"""The columns that matter, and how each one moves the prediction."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from thinned._support.types import Doubles, Inputs
from thinned.data import Encoder
from thinned.data.columns.category import Category
from thinned.data.columns.date import Date
from thinned.data.table import as_table
from thinned.model import Model
from thinned.model.explanation import Explainer, shares
from thinned.model.inputs import column_labels
from thinned.model.targets import Classes

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 500, 50, 20_000
_MOST_PLOTTED, _LEAST_SHARE = 6, 0.01
_MOST_LEVELS = 12


class Effect(NamedTuple):
    """Of a number or a date, each row's value and part. Of a category, the commonest values and their mean parts."""

    name: str
    values: np.ndarray
    parts: Doubles

    @property
    def is_category(self) -> bool:
        return self.values.dtype == object


class Effects(NamedTuple):
    importances: pd.Series  # by column, the largest first
    plotted: list[Effect]
    explained: str  # what the parts add up to


def rows_to_explain(model: Model, n_rows: int) -> np.ndarray:
    count = int(np.clip(_MOST_CELLS // model.encoder.n_features, _FEWEST_ROWS, _MOST_ROWS))
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:count])


def measure_effects(model: Model, X: Inputs, n_jobs: int | None) -> Effects | None:
    """On these real rows. None if the model cannot explain."""
    if model.background is None:
        return None
    explainer, encoded = Explainer(model, n_jobs), model.encoder.transform(X)
    parts = explainer.contributions(encoded, explainer.usual_choice(encoded))
    importances, names = shares(parts), column_labels(model.encoder)
    order = np.argsort(-importances, kind="stable")
    found = [
        _effect(model, X, j, names[j], parts[:, 0, j]) for j in order[:_MOST_PLOTTED] if importances[j] >= _LEAST_SHARE
    ]
    return Effects(pd.Series(importances, names).iloc[order], [*filter(None, found)], _explained(model))


def _effect(model: Model, X: Inputs, j: int, name: str, parts: Doubles) -> Effect | None:
    """None for a text, whose values do not recur."""
    encoder, table = model.encoder, as_table(X)
    if not isinstance(encoder, Encoder):
        position = table.names.index(name) if table.names and name in table.names else j
        return Effect(name, table.column(position).to_numpy(zero_copy_only=False).astype(float), parts)
    column, values = encoder.columns[j], table.column(encoder.locate(table.names, table.shape[1])[j])
    if isinstance(column, Category):
        labels = np.array([*(level or "(gap)" for level in column.levels), *["(other)"] * (column.width + 1)], object)
        by_level = pd.Series(parts).groupby(labels[column.features(values, name, 0)]).agg(["mean", "size"])
        means = by_level.nlargest(_MOST_LEVELS, "size")["mean"].sort_values(ascending=False)
        return Effect(name, means.index.to_numpy(object), means.to_numpy())
    if not column.n_numbers:
        return None
    numbers = column.numbers(values, name)[0]
    return Effect(name, numbers.astype("datetime64[s]") if isinstance(column, Date) else numbers, parts)


def _explained(model: Model) -> str:
    targets = model.targets
    labels = targets.column_labels.tolist()
    if not isinstance(targets, Classes):
        return "the prediction" if targets.n_outputs == 1 else f"the prediction of {labels[0]}"
    if targets.is_multilabel or len(labels) == 2:
        return f"the log-odds of {labels[0 if targets.is_multilabel else targets.positive]}"
    return "the log-odds of each row's predicted class"
