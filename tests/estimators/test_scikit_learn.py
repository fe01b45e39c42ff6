import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.conftest import PLAIN, assert_same_weights, make_classes, make_table
from thinned import DenoisingAutoencoder, DropoutClassifier, DropoutRegressor

ESTIMATORS = [
    DropoutClassifier(max_iter=15),
    DropoutRegressor(max_iter=15, n_networks=2),
    DenoisingAutoencoder(max_iter=5),
]
REASON = "a repeated row gets its own masks and batches, which a weight cannot copy"


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning", "ignore:Can't check dok")
@pytest.mark.filterwarnings("ignore:max_iter=.* partial_fit")
@parametrize_with_checks(
    ESTIMATORS,
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{k}_data": REASON for k in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_works_in_a_pipeline_and_survives_pickling():
    X, y = make_classes()
    pipeline = make_pipeline(StandardScaler(), DropoutClassifier(**PLAIN)).fit(X, y)
    assert pipeline.score(X, y) > 0.8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict_proba(X), pipeline.predict_proba(X))


def test_grid_search_takes_a_raw_table():
    table = make_table().assign(day=np.datetime64("2024-01-01") + np.arange(300), member=[True, None, False] * 100)
    X = table.drop(columns=["churn", "spend"]).astype({"visits": "Int64", "member": "boolean", "city": "category"})
    search = GridSearchCV(DropoutClassifier((32,), max_iter=30, random_state=0), {"input_dropout": [0, 0.98]}, cv=2)
    assert search.fit(X, table.churn).best_params_ == {"input_dropout": 0}


def test_polars_gives_the_model_of_pandas():
    table, model = make_table(), DropoutClassifier(max_iter=3, random_state=0)
    X, other = table[["age", "city"]], pl.from_pandas(table)
    expected = model.fit(X, table.churn).predict_proba(X)
    np.testing.assert_array_equal(model.fit(other["age", "city"], other["churn"]).predict_proba(other), expected)


def test_a_clone_keeps_its_init_fitted():
    X, y = make_classes()
    model = DropoutClassifier(init=DenoisingAutoencoder((8,), max_iter=2).fit(X), max_iter=2)
    assert clone(model).fit(X, y).recipe_.hidden_layer_sizes == (8,)
    clone(model).set_params(init__max_iter=9)
    assert model.init.max_iter == 2
    assert clone(model.set_params(init=FrozenEstimator(model.init))).fit(X, y).recipe_.hidden_layer_sizes == (8,)


def test_a_clone_keeps_its_output_format_and_names_its_features():
    X, _ = make_classes()
    model = clone(DenoisingAutoencoder((4, 2), max_iter=2).set_output(transform="pandas"))
    assert model.fit_transform(X).columns.tolist() == ["denoisingautoencoder0", "denoisingautoencoder1"]


def test_a_clone_keeps_its_metadata_requests():
    X, y = make_classes()
    extras = {"sample_weight": 1.0 + y, "X_val": X[:50], "y_val": y[:50]}
    with config_context(enable_metadata_routing=True):
        model = clone(DropoutClassifier(**PLAIN).set_fit_request(**dict.fromkeys(extras, True)))
        routed = make_pipeline(model).fit(X, y, **extras)[0]
    assert_same_weights(routed, DropoutClassifier(**PLAIN).fit(X, y, **extras))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_mlp_as_init_brings_its_column_names():
    X, y = make_classes()
    X = pd.DataFrame(X, columns=list("abcdef"))
    model = DropoutClassifier(init=MLPClassifier((8,), max_iter=2).fit(X, y), max_iter=2).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X[list("fedcba")]), model.predict_proba(X))


@pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="this scikit-learn has no Poisson loss")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_poisson_mlp_as_init_gives_only_its_hidden_layers():
    X, y = make_classes()
    mlp = MLPRegressor(loss="poisson", hidden_layer_sizes=(8,), max_iter=2).fit(X, y)
    model = DropoutRegressor(init=mlp, solver="sgd", learning_rate_init=1e-20, max_iter=1).fit(X, y)
    assert [np.allclose(*pair) for pair in zip(model.coefs_, mlp.coefs_, strict=True)] == [True, False]


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_sparse_input_is_sorted_once(monkeypatch, preprocess):
    X, y = make_classes()
    unsorted = sparse.csr_array((X.ravel(), np.tile(np.arange(6)[::-1], len(X)), 6 * np.arange(len(X) + 1)))
    calls, sum_duplicates = [], sparse.csr_array.sum_duplicates

    def counted(matrix):
        calls.append(not matrix.has_canonical_format)
        sum_duplicates(matrix)

    monkeypatch.setattr(sparse.csr_array, "sum_duplicates", counted)
    DropoutClassifier(**PLAIN | {"preprocess": preprocess}).fit(unsorted, y)
    assert sum(calls) == 1
