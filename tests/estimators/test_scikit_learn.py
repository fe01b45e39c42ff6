import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.conftest import PLAIN, make_classes, make_table
from thinned import DenoisingAutoencoder, DropoutClassifier, DropoutRegressor

ESTIMATORS = [DropoutClassifier(), DropoutRegressor(max_iter=40), DenoisingAutoencoder(max_iter=5)]
REASON = "a repeated row gets its own masks and batches, which a weight cannot copy"


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning", "ignore:Can't check dok")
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
