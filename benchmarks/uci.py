"""The regressor's defaults on the UCI regression splits, beside Monte-Carlo dropout's published figures."""

import tarfile
from typing import Any

import numpy as np
from common import arguments, machine, print_header, print_row
from scipy.stats import norm

from thinned import DropoutRegressor

# RMSE and log-likelihood from the corrected 2018 table of Gal and Ghahramani.
PUBLISHED = {
    "concrete": (4.82, -2.93),
    "energy": (0.54, -1.21),
    "kin8nm": (0.08, 1.14),
    "naval": (0.00, 4.45),
    "power": (4.01, -2.80),
    "protein": (4.27, -2.87),
    "wine": (0.62, -0.93),
    "yacht": (0.67, -1.25),
}


def evaluate(files: dict[str, bytes], name: str, most_splits: int) -> list[Any]:
    def read(file: str, dtype: type = int) -> np.ndarray:
        return np.loadtxt(files[f"uci-regression/{name}/{file}.txt"].decode().splitlines(), dtype)

    data, results = read("data", float), []
    X, y = data[:, read("index_features")], data[:, read("index_target")]
    for i in range(min(read("n_splits"), most_splits)):
        train, test = read(f"index_train_{i}"), read(f"index_test_{i}")
        model = DropoutRegressor(random_state=i).fit(X[train], y[train])
        mean, std = model.predict(X[test], return_std=True)
        lower, upper = model.predict_interval(X[test], coverage=0.9).T
        covered = np.mean((lower <= y[test]) & (y[test] <= upper))
        results.append((np.mean((mean - y[test]) ** 2) ** 0.5, norm.logpdf(y[test], mean, std).mean(), 100 * covered))
    return [len(results), *np.mean(results, axis=0).tolist()]


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("sets", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--splits", type=int, default=20, help="at most this many of each set's splits")
    options = parser.parse_args()
    with tarfile.open(options.data / "uci-regression.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    print(machine())
    print_header("set", "splits", "RMSE", "published", "log-likelihood", "published", "90% intervals cover, %")
    for name in options.sets:
        n_splits, rmse, likelihood, coverage = evaluate(files, name, options.splits)
        print_row(
            [name, n_splits, rmse, f"{PUBLISHED[name][0]:.2f}", likelihood, f"{PUBLISHED[name][1]:.2f}", coverage]
        )
