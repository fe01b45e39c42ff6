"""Rows of weight zero, copies of rows, odd labels and thresholds of width can't flatter or harm a model."""

import numpy as np
import pandas as pd
import pytest

from tests.conftest import assert_same_weights, make_classes, make_table, make_values
from thinned import DropoutClassifier, DropoutRegressor, load
from thinned.engines import Examples
from thinned.nets.losses import SquaredError
from thinned.training.copies import SourceColumn, find_copies

pytestmark = pytest.mark.usefixtures("one_recipe")


@pytest.mark.parametrize("seed", range(4))
def test_rows_of_weight_zero_affect_nothing(seed):
    random, table = np.random.default_rng(seed), make_table(200, seed)
    junk = make_table(40, seed + 10).assign(age=1e9, city="Atlantis", spend=random.choice([-999999, np.nan]), churn="?")
    weights = random.uniform(0.5, 2, 200)
    order = np.argsort(np.concatenate([np.arange(200), random.uniform(0, 200, 40)]))
    both, all_weights = pd.concat([table, junk]).iloc[order], np.concatenate([weights, np.zeros(40)])[order]
    estimator, target = [(DropoutRegressor, "spend"), (DropoutClassifier, "churn")][seed % 2]
    clean, padded = (
        estimator(max_iter=3, random_state=seed).fit(rows[["age", "city"]], rows[target], sample_weight=given)
        for rows, given in ((table, weights), (both, all_weights))
    )
    assert_same_weights(clean, padded)
    np.testing.assert_array_equal(clean.predict(table), padded.predict(table))


def copied_rows(random, n_rows, how):
    extra = {
        "twice": np.arange(n_rows),
        "some": np.arange(n_rows * 3 // 10),
        "drawn": random.choice(n_rows, 3 * n_rows),
    }
    return random.permutation(np.concatenate([np.arange(n_rows), extra[how]]))


@pytest.mark.parametrize("how", ["twice", "some", "drawn"])
def test_copies_do_not_narrow_the_intervals(how):
    random = np.random.default_rng(0)
    X, y, rows = random.normal(size=(2400, 12)), random.normal(size=2400), copied_rows(random, 400, how)
    model = DropoutRegressor(random_state=0).fit(X[rows], y[rows])
    low, high = model.predict_interval(X[400:]).T
    assert 0.85 < np.mean((low <= y[400:]) & (y[400:] <= high)) < 0.95
    assert model.history_.validation_loss.min() > 0.6


def examples(X, y):
    return Examples(X, y, np.ones(len(y), np.float32), SquaredError(), 1)


def columns_of(X, is_category=False):
    return [SourceColumn(slice(j, j + 1), is_category) for j in range(X.shape[1])]


@pytest.mark.parametrize("seed", range(12))
def test_exactly_the_copies_are_grouped(seed):
    random, n_rows = np.random.default_rng(seed), 300
    X = [random.normal(size=(n_rows, 2)), random.integers(2, size=(n_rows, 40))][seed % 2].astype(np.float32)
    y = [random.normal(size=n_rows), random.integers(2, size=n_rows)][seed // 2 % 2].astype(np.float32)
    rows = copied_rows(random, n_rows, ["twice", "some", "drawn"][seed % 3])
    groups = find_copies(examples(X[rows], y[rows]), columns_of(X))
    np.testing.assert_array_equal(groups, pd.factorize(rows)[0])
    assert find_copies(examples(X, y), columns_of(X)) is None


@pytest.mark.parametrize("seed", range(8))
def test_repeats_that_come_by_chance_are_not_grouped(seed):
    random, (n_columns, n_values) = np.random.default_rng(seed), [(2, 3), (3, 5), (1, 200), (8, 2)][seed % 4]
    X = random.integers(n_values, size=(800, n_columns)).astype(np.float32)
    y = (X.sum(axis=1) + (random.random(800) < 0.2 * (seed >= 4))) % 2
    assert find_copies(examples(X, y.astype(np.float32)), columns_of(X, is_category=True)) is None


def test_a_price_list_is_still_learnt():
    random = np.random.default_rng(0)
    products, prices = random.integers(100, size=2000), random.normal(size=100)
    X = pd.DataFrame({"product": [f"item {k}" for k in products], "shelf": products % 7})
    assert (
        DropoutRegressor(random_state=0).fit(X[:1500], prices[products[:1500]]).score(X[1500:], prices[products[1500:]])
        > 0.95
    )


def test_one_more_column_of_noise_is_no_cliff():
    random = np.random.default_rng(0)
    X = random.lognormal(3, 2, (2500, 100)) * (random.random((2500, 100)) < 0.3)
    signal = np.log1p(X[:, :10]) @ random.normal(size=10)
    y = signal > np.median(signal)
    narrow, wide = (
        DropoutClassifier(random_state=0).fit(X[:1500, :width], y[:1500]).score(X[1500:, :width], y[1500:])
        for width in (99, 100)
    )
    assert wide > narrow - 0.03 > 0.82


def test_partial_fit_uses_columns_that_were_constant_in_its_first_chunk(in_tmp):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"dose": random.uniform(0, 500, 900), "city": random.choice(list("abcd"), 900), "late": np.nan})
    X.loc[100:, "late"] = random.normal(size=800)
    X.loc[:99, ["dose", "city"]] = 0.0, "a"
    y = X.dose / 150 + X.city.map({"a": 0, "b": 2, "c": -2, "d": 1}) + X.late.fillna(0) + random.normal(0, 0.3, 900)
    model = DropoutRegressor(random_state=0).partial_fit(X[:100], y[:100])
    model.save("m")
    model = load("m")
    for _ in range(40):
        model.partial_fit(X[100:700], y[100:700])
    assert model.score(X[700:], y[700:]) > 0.9


@pytest.mark.parametrize("kind", ["booleans", "integers", "bins"])
def test_score_takes_any_labels_that_fit_takes(kind):
    X, y = make_classes()
    labels = {"booleans": (y > 0).astype(object), "integers": y.astype(object), "bins": pd.qcut(X[:, 0], 3)}[kind]
    model = DropoutClassifier((32,), max_iter=20, random_state=0).fit(X, labels)
    assert model.score(X, labels) == np.mean(model.predict(X) == np.asarray(labels)) > 0.7


def test_plain_numbers_are_matched_by_name_too():
    X, y = make_values()
    X = pd.DataFrame(X, columns=["a", 2020, "c"])
    model = DropoutRegressor((8,), max_iter=2, preprocess=None).fit(X, y)
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1].to_dict("records")), model.predict(X))
