"""Defaults against peers on eleven tables, on one thread. With --tune, `tune` against the defaults, on all threads.

The peers' scores come from tabular/peer-scores.csv. With --time-realmlp, RealMLP is fitted here for its time.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import arguments, geometric_mean, machine, print_header, print_row, seconds
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import REGRESSION, TARGETS, split

from thinned import DropoutClassifier, DropoutRegressor, tune

PEERS = {"sklearn_mlp": "scikit-learn's MLP", "hist_gb": "histogram boosting", "realmlp": "RealMLP"}


def estimator(name: str, **settings: Any) -> Any:
    return (DropoutRegressor if name in REGRESSION else DropoutClassifier)(**settings)


def loss_and_error(model: Any, X: Any, y: Any) -> tuple[float, float]:
    """RMSE stands in for both on a regression set."""
    if isinstance(model, DropoutRegressor):
        return (root_mean_squared_error(y, model.predict(X)),) * 2
    return log_loss(y, model.predict_proba(X), labels=model.classes_), 1 - model.score(X, y)


def realmlp_seconds(name: str, X: pd.DataFrame, y: pd.Series) -> float:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    texts = X.select_dtypes(exclude="number").columns
    X = X.fillna(X.median(numeric_only=True)).fillna("").astype(dict.fromkeys(texts, "category"))  # it refuses gaps
    kind = RealMLP_TD_Regressor if name in REGRESSION else RealMLP_TD_Classifier
    return seconds(partial(kind(device="cpu", n_threads=1, random_state=0).fit, X, y.to_numpy()))


def against_peers(folder: Path, names: list[str], time_realmlp: bool) -> None:
    stored = pd.read_csv(folder / "tabular" / "peer-scores.csv")
    stored = stored.fillna({"log_loss": stored.rmse, "error": stored.rmse})
    ratios, time_ratios = defaultdict(list), []
    print_header("table", "loss", "error", "fit, s", *["RealMLP's fit, s"] * time_realmlp)
    for name in names:
        own, peers = [], stored[stored.dataset == name]
        for seed in peers.seed.unique():
            X, X_test, y, y_test = split(folder, name, seed)
            model = estimator(name, random_state=seed, n_jobs=1)
            elapsed = seconds(partial(model.fit, X, y))
            own.append((*loss_and_error(model, X_test, y_test), elapsed))
        loss, error, elapsed = np.mean(own, axis=0).tolist()
        for peer, scores in peers.groupby("peer"):
            ratios[peer].append((loss / scores.log_loss.mean(), error / scores.error.mean()))
        theirs = [realmlp_seconds(name, X, y)] if time_realmlp else []
        time_ratios += [elapsed / each for each in theirs]
        print_row([name, f"{loss:.5g}", f"{error:.5g}", elapsed, *theirs])
    print_header("ours over", "loss", "error")
    for peer, title in PEERS.items():
        print_row([title, *map(geometric_mean, zip(*ratios[peer], strict=True))])
    if time_ratios:
        print(f"\nFit time over RealMLP's: {geometric_mean(time_ratios):.3g}")


def against_defaults(folder: Path, names: list[str], budget: float) -> None:
    ratios = []
    print_header("table", "loss at defaults", "tuned", "trials", "seconds")
    for name in names:
        X, X_test, y, y_test = split(folder, name, 0)
        model, results = estimator(name, random_state=0), []
        elapsed = seconds(lambda: results.append(tune(model, X, y, budget)))  # noqa: B023
        before, after = (loss_and_error(m, X_test, y_test)[0] for m in (model.fit(X, y), results[0].best_estimator_))
        ratios.append(after / before)
        print_row([name, f"{before:.5g}", f"{after:.5g}", len(results[0].trials_), elapsed])
    print(f"\nTuned over defaults: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("tables", nargs="*", default=list(TARGETS))
    parser.add_argument("--time-realmlp", action="store_true", help="needs pytabkit")
    parser.add_argument("--tune", type=float, metavar="SECONDS")
    options = parser.parse_args()
    print(machine())
    DropoutClassifier().fit(*split(options.data, "titanic", 0)[::2])  # compiles
    if options.tune:
        against_defaults(options.data, options.tables, options.tune)
    else:
        against_peers(options.data, options.tables, options.time_realmlp)
