"""27 tables of TabArena: the defaults and `tune`, beside CatBoost's defaults, on the same folds and one thread each.

Results are added to a file as they come, so a stopped run goes on where it was. `arena_chart.py` draws them.
"""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, geometric_mean, machine, print_header, print_row, seconds
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from thinned import DropoutClassifier, DropoutRegressor, tune

RESULTS = Path(__file__).parent / "arena.csv"
METHODS = ("CatBoost", "defaults", "one network", "tune")
TUNING_TIME = 10  # times that of the defaults
MOST_FOR_THREE_FOLDS = 15_000


def index(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "arena" / "index.csv", index_col="name", keep_default_na=False)


def results() -> pd.DataFrame:
    columns = ["table", "fold", "method", "error", "seconds", "predict_seconds"]
    return pd.read_csv(RESULTS) if RESULTS.exists() else pd.DataFrame(columns=columns)


def ratios(found: pd.DataFrame, column: str) -> pd.DataFrame:
    """Over CatBoost's, with a row for each table and a column for each method. The folds are averaged first."""
    means = found.pivot_table(column, "table", "method")
    return means.div(means["CatBoost"], axis=0)


def catboost(X: pd.DataFrame, is_regression: bool) -> tuple[object, pd.DataFrame]:
    """The model, and X as it needs it. Its default takes many minutes on many categories, so there it gets one-hot."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    names = list(X.select_dtypes(exclude="number"))
    settings = {"one_hot_max_size": 16} if len(names) > 20 else {}
    model = (CatBoostRegressor if is_regression else CatBoostClassifier)(
        cat_features=names, thread_count=1, verbose=0, allow_writing_files=False, **settings
    )
    return model, X.assign(**{name: X[name].astype(object).fillna("").astype(str) for name in names})


def measure(folder: Path, name: str, fold: int, method: str, budget: float) -> tuple[float, float, float]:
    """The error, and the seconds to fit and to predict."""
    about = index(folder).loc[name]
    X = pd.read_csv(folder / "arena" / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    X = X.astype(dict.fromkeys(filter(None, about.categorical.split("|")), "category"))
    y, is_regression = X.pop(about.target), about.task == "regression"
    training, test = list((KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=0).split(X, y))[
        fold
    ]
    model = (DropoutRegressor if is_regression else DropoutClassifier)(
        n_networks=1 if method == "one network" else "auto", n_jobs=1, random_state=0
    )
    if method == "CatBoost":
        model, X = catboost(X, is_regression)
    began = time.perf_counter()
    if method == "tune":
        model = tune(model, X.iloc[training], y.iloc[training], budget).best_estimator_
    else:
        model.fit(X.iloc[training], y.iloc[training])
    elapsed, X, y = time.perf_counter() - began, X.iloc[test], y.iloc[test]
    predict = model.predict if is_regression else model.predict_proba
    options = {"thread_count": 1} if method == "CatBoost" else {}
    predictions = predict(X, **options)
    if is_regression:
        error = root_mean_squared_error(y, predictions)
    else:
        error = 1 - roc_auc_score(y, predictions[:, 1]) if about.task == "binary" else log_loss(y, predictions)
    return float(error), elapsed, seconds(lambda: predict(X, **options))


def prepare() -> None:
    """In each process: compile or load the kernels, so that no fit pays for that."""
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    X = np.random.default_rng(0).random((60, 2))
    DropoutRegressor(max_iter=2, n_jobs=1).fit(X, X[:, 0])
    DropoutClassifier(max_iter=2, n_jobs=1).fit(X, np.arange(60) % 3).predict(X)


def run(folder: Path, methods: list[str], n_processes: int) -> None:
    """The methods take turns on each fold."""
    known, sizes = results().set_index(["table", "fold", "method"]), index(folder).rows.sort_values(ascending=False)
    folds = [(name, fold) for name, size in sizes.items() for fold in range(3 if size < MOST_FOR_THREE_FOLDS else 1)]
    keys = [(*fold, method) for fold in folds for method in methods if (*fold, method) not in known.index]
    budgets = [
        TUNING_TIME * known.seconds[name, fold, "defaults"] if method == "tune" else 0 for name, fold, method in keys
    ]
    with ProcessPoolExecutor(n_processes, initializer=prepare) as pool:
        waiting = {pool.submit(measure, folder, *key, budget): key for key, budget in zip(keys, budgets, strict=True)}
        for done in as_completed(waiting):
            row = pd.DataFrame([(*waiting[done], *done.result())], columns=results().columns)
            row.to_csv(RESULTS, mode="a", header=not RESULTS.exists(), index=False, float_format="%.6g")


def report(found: pd.DataFrame) -> None:
    errors, times, predictions = (ratios(found, column) for column in ("error", "seconds", "predict_seconds"))
    ours = [method for method in METHODS[1:] if method in errors]
    print_header("over CatBoost's", "error", "tables won", "worst table", "fit time", "prediction time")
    for method in ours:
        own, speeds = errors[method].dropna(), (geometric_mean(each[method].dropna()) for each in (times, predictions))
        print_row([method, f"{geometric_mean(own):.3f}", f"{(own < 1).sum()} of {len(own)}", own.max(), *speeds])
    print_header("table", "CatBoost's error", "fit, s", *(f"{method} over it" for method in ours), "defaults' fit, s")
    means = found.pivot_table(["error", "seconds"], "table", "method")
    for name, row in means.iterrows():
        peer = f"{row['error', 'CatBoost']:.4g}", row["seconds", "CatBoost"]
        print_row([name, *peer, *errors.loc[name, ours], row["seconds", "defaults"]])


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--tune", action="store_true", help="also tune, for ten times as long as the defaults take")
    parser.add_argument("--processes", type=int, default=2, help="fits at a time; at most one for each core")
    options = parser.parse_args()
    run(options.data, list(METHODS[:3]), options.processes)
    if options.tune:
        run(options.data, ["tune"], options.processes)
    print(machine())
    report(results())
