"""`explain` beside SHAP's model-agnostic explainers, on the same fitted model.

An error is the mean distance from SHAP's exact values against 400 real training rows, over the mean size of those.
SHAP's entry is its quickest setting whose error is no larger than ours, or else its most accurate.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap
from common import arguments, machine, print_header, print_row, seconds
from scipy.special import logit
from tables import split
from tabular import estimator

TABLES = ["california-housing", "diamonds", "abalone", "phoneme", "titanic"]
N_ROWS = 20


def settings_of_shap(predict: Callable[..., Any], X: np.ndarray) -> Iterator[tuple[str, Callable[..., np.ndarray]]]:
    n_evaluations = 2 * X.shape[1] + 1  # one permutation, forwards and backwards
    for n_rows in (10, 30, 100):
        masker = shap.maskers.Independent(X[:n_rows], max_samples=n_rows)
        explainer = shap.PermutationExplainer(predict, masker, seed=0)
        for count in (1, 4, 16):
            run = partial(explainer, max_evals=count * n_evaluations, silent=True)
            yield f"permutation, {n_rows} rows × {count}", lambda rows, run=run: run(rows).values
        kernel = shap.KernelExplainer(predict, X[:n_rows])
        for count in (100, 500):
            yield f"kernel, {n_rows} rows × {count}", partial(kernel.shap_values, nsamples=count, l1_reg=0, silent=True)


def measure(folder: Path, name: str, seed: int) -> pd.DataFrame:
    """The error and the time of each explainer, ours first."""
    X, X_test, y, _ = split(folder, name, seed)
    table = pd.concat([X, X_test]).drop(columns=["PassengerId", "Name", "Ticket", "Cabin"], errors="ignore")
    codes = {column: pd.factorize(table[column])[0] for column in table.select_dtypes(exclude="number")}
    numbers = table.assign(**codes).to_numpy(float)  # SHAP's maskers take only numbers, and arrays are its quickest
    X, rows = numbers[: len(X)], numbers[-N_ROWS:]
    kinds = {table.columns.get_loc(column): "category" for column in codes}
    model = estimator(name, column_types=kinds, random_state=seed).fit(X, y)

    def predict(X: np.ndarray) -> np.ndarray:
        return logit(model.predict_proba(X)[:, 1]) if hasattr(model, "classes_") else model.predict(X)

    exact = shap.ExactExplainer(predict, shap.maskers.Independent(X[-400:], max_samples=400))(rows, silent=True).values
    explainers = {"ours": lambda rows: model.explain(rows).to_numpy()[:, :-1]} | dict(settings_of_shap(predict, X))
    found = {
        title: (
            np.abs(explain(rows) - exact).mean() / np.abs(exact).mean(),
            1000 * seconds(partial(explain, rows)) / N_ROWS,
        )
        for title, explain in explainers.items()
    }
    return pd.DataFrame(found, ["error", "time"]).T


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(machine())
    print_header("table", "error", "ms a row", "SHAP", "its error", "its ms a row", "over ours")
    for name in options.tables:
        found = sum(measure(options.data, name, seed) for seed in range(options.seeds)) / options.seeds
        ours, others = found.iloc[0], found.iloc[1:]
        as_good = others[others.error <= ours.error]
        theirs = others.loc[as_good.time.idxmin() if len(as_good) else others.error.idxmin()]
        print_row([name, *ours, theirs.name, *theirs, theirs.time / ours.time])
