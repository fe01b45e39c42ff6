"""Tables of codes, many categories and short texts, at defaults, each beside a peer that suits it."""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from awkward import for_boosting, read
from common import arguments, machine, print_header, print_row
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from thinned import DropoutClassifier, DropoutRegressor


def linear(text: str, *categories: str) -> Any:
    """On words, pairs of words and runs of characters."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    others = OneHotEncoder(handle_unknown="ignore"), list(categories)
    return make_pipeline(make_column_transformer((words, text), (characters, text), others), LinearSVC(C=0.5))


def cases(folder: Path, seed: int) -> Iterator[tuple[str, str, str, Any, list[Any]]]:
    """A table, its score, a contestant's name, its model, and X_train, X_test, y_train, y_test."""

    def split(name: str, prepared: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame) -> list[Any]:
        X, y, about = read(folder, name)
        if name == "banking77":  # which has its own test set
            return train_test_split(X, y, test_size=3080, shuffle=False)
        strata = None if about.task == "regression" else y
        return train_test_split(prepared(X), y, test_size=0.25, random_state=seed, stratify=strata)

    for name, columns in (("banking77", ["text"]), ("game_genres", ["Name", "Platform", "Year"])):
        yield name, "accuracy", "thinned", DropoutClassifier(random_state=seed), split(name)
        yield name, "accuracy", "LinearSVC on n-grams", linear(*columns), split(name)
    name, score = "basket_fraud", "average_precision"
    yield name, score, "thinned", DropoutClassifier(random_state=seed), split(name)
    yield name, score, "LightGBM", LGBMClassifier(verbose=-1), split(name, for_boosting)
    name, score = "store_sales", "neg_root_mean_squared_error"
    for label, kinds in (("thinned", None), ("thinned, told that Store is a category", {"Store": "category"})):
        yield name, score, label, DropoutRegressor(column_types=kinds, random_state=seed), split(name)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for seed in range(options.seeds):
        for name, score, label, model, (X_train, X_test, y_train, y_test) in cases(options.data, seed):
            began = time.perf_counter()
            model.fit(X_train, y_train)
            elapsed = time.perf_counter() - began
            rows.append(
                (name, score.removeprefix("neg_"), label, abs(get_scorer(score)(model, X_test, y_test)), elapsed)
            )
    print(machine())
    print_header("table", "score", "model", "on the test rows", "fit, s")
    for key, (found, elapsed) in pd.DataFrame(rows).groupby([0, 1, 2], sort=False).mean().iterrows():
        print_row([*key, f"{found:.5g}", elapsed])
