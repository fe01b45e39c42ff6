"""Counts, amounts and quantiles: the test loss at defaults, beside boosting with the same loss."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import awkward
import lightgbm
import numpy as np
import pandas as pd
import tables
from common import arguments, geometric_mean, machine, print_header, print_row
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from thinned import DropoutRegressor

# Our settings, LightGBM's, and the measure.
LOSSES: dict[str, tuple[dict[str, Any], dict[str, Any], Any]] = {
    "poisson": ({"loss": "poisson"}, {"objective": "poisson"}, metrics.mean_poisson_deviance),
    "gamma": ({"loss": "gamma"}, {"objective": "gamma"}, metrics.mean_gamma_deviance),
    "median": ({"loss": "absolute_error"}, {"objective": "l1"}, metrics.mean_pinball_loss),
    "quantile 0.9": (
        {"loss": "quantile", "quantile": 0.9},
        {"objective": "quantile", "alpha": 0.9},
        partial(metrics.mean_pinball_loss, alpha=0.9),
    ),
}
CASES = {
    "french_motor_claims": ["poisson"],
    "bike_sharing_hourly": ["poisson", "quantile 0.9"],
    "abalone": ["poisson"],
    "medical_spend": ["poisson", "gamma", "median", "quantile 0.9"],
    "employee_salaries": ["gamma", "quantile 0.9"],
    "diamonds": ["gamma", "median"],
    "california-housing": ["gamma", "quantile 0.9"],
}


def read(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    if name not in tables.TARGETS:
        return awkward.read(folder, name)[:2]
    X, X_test, y, y_test = tables.split(folder, name, 0)
    return pd.concat([X, X_test]), pd.concat([y, y_test])


def stopped_lightgbm(X: pd.DataFrame, y: pd.Series, settings: dict[str, Any]) -> lightgbm.LGBMRegressor:
    """Many small steps, as many as a fifth of the rows favours, and then again on all the rows."""
    X_fit, X_stop, y_fit, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    model = lightgbm.LGBMRegressor(n_estimators=3000, learning_rate=0.03, verbose=-1, **settings)
    model.fit(X_fit, y_fit, eval_set=[(X_stop, y_stop)], callbacks=[lightgbm.early_stopping(50, verbose=False)])
    return model.set_params(n_estimators=model.best_iteration_).fit(X, y)


def losses(X: pd.DataFrame, y: pd.Series, loss: str, seed: int) -> list[float]:
    ours, theirs, measure = LOSSES[loss]
    if loss == "gamma":
        X, y = X[y > 0], y[y > 0]
    coded = awkward.for_boosting(X)
    few_levels = coded.assign(
        **{name: column.cat.codes for name, column in coded.select_dtypes("category").items() if column.nunique() > 250}
    )
    train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=seed)
    histogram = HistGradientBoostingRegressor(max_iter=1000, early_stopping=True, random_state=seed, **ours)
    contestants = [
        (DropoutRegressor(random_state=seed, **ours).fit, X),
        (lightgbm.LGBMRegressor(verbose=-1, **theirs).fit, coded),
        (partial(stopped_lightgbm, settings=theirs), coded),
        (histogram.fit, few_levels),
    ]
    return [
        measure(y.iloc[test], fit(table.iloc[train], y.iloc[train]).predict(table.iloc[test]))
        for fit, table in contestants
    ]


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("tables", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    print_header("table", "loss", "thinned", "LightGBM", "LightGBM, stopped", "histogram boosting", "over the best")
    ratios = []
    for name in options.tables:
        for loss in CASES[name]:
            found = np.mean([losses(*read(options.data, name), loss, seed) for seed in range(options.seeds)], axis=0)
            ratios.append(found[0] / found[1:].min())
            print_row([name, loss, *(f"{value:.4g}" for value in found), f"{ratios[-1]:.3f}"])
    print(f"\nOver the best of the three: {geometric_mean(ratios):.3f}")
