"""Tables with a time or a group: the score that a fit reports, the true one, and what 90% intervals or sets cover.

The true figures are on the last quarter of the rows, or on a quarter of the groups. LightGBM, with MAPIE's
cross-conformal method, gets the splits that a careful user would give it.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import awkward
import numpy as np
import pandas as pd
from common import arguments, machine, print_header, print_row
from lightgbm import LGBMClassifier, LGBMRegressor
from mapie.classification import SplitConformalClassifier
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, TimeSeriesSplit, cross_val_score

from thinned import DropoutClassifier, DropoutRegressor
from thinned.report import validation_scores
from thinned.training.dates import splits_in_time

TABLES = ["bike_sharing_hourly", "store_sales", "flights_lga_late", "parkinsons_telemonitoring", "verbal_aggression"]
COVERAGE = 0.9


def truth(y: np.ndarray, predictions: np.ndarray, bars: np.ndarray) -> list[float]:
    """The score, the percentage that is covered, and the intervals' mean width or the sets' mean size."""
    if bars.dtype == bool:
        return [roc_auc_score(y, predictions[:, 1]), 100 * bars[np.arange(len(y)), y].mean(), bars.sum(axis=1).mean()]
    lower, upper = bars.T
    return [root_mean_squared_error(y, predictions), 100 * np.mean((lower <= y) & (y <= upper)), np.mean(upper - lower)]


def ours(train: tuple[Any, Any], test: tuple[Any, Any], is_binary: bool, groups: Any, **settings: Any) -> list[float]:
    model = (DropoutClassifier if is_binary else DropoutRegressor)(**settings).fit(*train, groups=groups)
    reported = list(validation_scores(model).values())[-1]["roc_auc" if is_binary else "rmse"]
    X, y = test
    if is_binary:
        return [reported, *truth(y, model.predict_proba(X), model.predict_set(X, COVERAGE))]
    return [reported, *truth(y, model.predict(X), model.predict_interval(X, COVERAGE))]


def peer(train: tuple[Any, Any], test: tuple[Any, Any], is_binary: bool, groups: Any) -> list[float]:
    """Where MAPIE cannot cross-validate, it calibrates on the last split. The score is of a fit on all the rows."""
    (X, y), (X_test, y_test) = train, test
    model = (LGBMClassifier if is_binary else LGBMRegressor)(verbose=-1)
    cv = TimeSeriesSplit(4) if groups is None else GroupKFold(5)
    scoring = "roc_auc" if is_binary else "neg_root_mean_squared_error"
    reported = abs(cross_val_score(model, X, y, groups=groups, cv=cv, scoring=scoring).mean())
    if groups is not None and not is_binary:
        mapie = CrossConformalRegressor(model, COVERAGE, cv=cv).fit_conformalize(X, y, groups=groups)
    else:
        *_, (first, last) = cv.split(X, y, groups)
        kind = SplitConformalClassifier if is_binary else SplitConformalRegressor
        mapie = kind(model.fit(X.iloc[first], y[first]), COVERAGE).conformalize(X.iloc[last], y[last])
    bars = (mapie.predict_set if is_binary else mapie.predict_interval)(X_test)[1][..., 0]
    model.fit(X, y)
    return [reported, *truth(y_test, model.predict_proba(X_test) if is_binary else model.predict(X_test), bars)]


def results(X: pd.DataFrame, y: np.ndarray, about: Any, seed: int) -> Iterator[tuple[str, list[float]]]:
    is_binary, groups = about.task == "binary", None
    if about.group_column:
        labels, X = X[about.group_column].to_numpy(), X.drop(columns=about.group_column)
        train, test = next(GroupShuffleSplit(test_size=0.25, random_state=seed).split(X, y, labels))
        groups = labels[train]
    else:
        is_past = X[about.time_column] < X[about.time_column].quantile(0.75)
        train, test = np.flatnonzero(is_past), np.flatnonzero(~is_past)
    parts, coded = ([(table.iloc[rows], y[rows]) for rows in (train, test)] for table in (X, awkward.for_boosting(X)))
    yield "defaults", ours(*parts, is_binary, None, random_state=seed)
    if groups is None:
        cv = splits_in_time(X[about.time_column].to_numpy()[train], 5)
        yield "`--time`", ours(*parts, is_binary, None, cv=cv, random_state=seed)
    else:
        yield "`--group`", ours(*parts, is_binary, groups, random_state=seed)
    yield "LightGBM and MAPIE", peer(*coded, is_binary, groups)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    print_header("table", "fit", "reported", "true", "covered, %", "width or set size")
    for name in options.tables:
        X, y, about = awkward.read(options.data, name)
        y = pd.factorize(y, sort=True)[0] if about.task == "binary" else y.to_numpy()
        found = [dict(results(X, y, about, seed)) for seed in range(options.seeds)]
        title = f"{name}, {'AUC' if about.task == 'binary' else 'RMSE'}"
        for fit in found[0]:
            means = np.mean([each[fit] for each in found], axis=0).tolist()
            print_row([title, fit, *(f"{mean:,.0f}" if mean > 1000 else mean for mean in means)])
