import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit
from sklearn.feature_selection import SelectFromModel

from tests.conftest import make_classes, make_days, make_table, make_values
from tests.engines.test_torch_engine import SMALL_CONVNET, make_images, with_batch_norm
from thinned import DropoutClassifier, DropoutRegressor, load

pytestmark = pytest.mark.usefixtures("one_recipe")


def test_the_parts_of_an_additive_function_are_recovered():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(-2, 2, (4000, 3)), columns=["wave", "bowl", "noise"])
    X["city"] = random.choice(["Oslo", "Lima"], len(X), p=[0.25, 0.75])
    true = pd.DataFrame(
        {"wave": 2 * np.sin(2 * X.wave), "bowl": X.bowl**2, "noise": 0.0, "city": 2.0 * (X.city == "Oslo")}
    )
    model = DropoutRegressor(random_state=0).fit(X, true.sum(axis=1) + 0.1 * random.normal(size=len(X)))
    found = model.explain(X[:300])
    assert found.columns.tolist() == [*X, "baseline"]
    assert ((found[X.columns] - (true - true.mean())[:300]).abs().mean() < 0.08).all()
    sizes = (true - true.mean()).abs().mean()
    np.testing.assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=0.03)


def test_the_parts_are_shapley_values():
    X, _ = make_values(1000)
    model = DropoutRegressor((64,), preprocess=None, random_state=0).fit(
        X, X[:, 0] * X[:, 1] + np.maximum(X[:, 1], X[:, 2])
    )
    references, exact = model.model_.background.rows.references.toarray(), np.zeros((20, 3))
    for order, (i, row) in itertools.product(itertools.permutations(range(3)), enumerate(X[:20])):
        values = [model.predict(np.where(np.isin(range(3), order[:k]), row, references)).mean() for k in range(4)]
        exact[i, list(order)] += np.diff(values) / math.factorial(3)
    np.testing.assert_allclose(model.explain(X[:20]).iloc[:, :3], exact, atol=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hidden_layer_sizes": ()},
        {"hidden_layer_sizes": (8,), "activation": "maxout"},
        {"network": with_batch_norm},
        {"loss": "gamma"},
    ],
    ids=["defaults", "linear", "maxout", "module", "gamma"],
)
def test_a_row_adds_up_to_its_prediction_whatever_the_other_rows(settings):
    table = make_table().assign(day=make_days(300)[0].day, note=["quick and good", "slow and bad", ""] * 100)
    X = table.drop(columns="spend").set_axis(range(300, 600))
    model = DropoutRegressor(max_iter=2, column_types={"note": "text"}, **settings).fit(X, table.spend.abs())
    found = model.explain(X[X.columns[::-1]])
    np.testing.assert_allclose(found.sum(axis=1), model.predict(X), rtol=1e-5 if "network" in settings else 1e-9)
    assert found.index.equals(X.index) and not found["id"].any() and found.note.any() and found.day.any()
    np.testing.assert_allclose(model.explain(X[7:8]), found[7:8], atol=1e-4)
    assert model.explain(X[:0]).shape == (0, found.shape[1])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_classifiers_row_adds_up_to_the_log_odds(n_classes):
    X, y = make_classes(n_classes=n_classes)
    model = DropoutClassifier(max_iter=3).fit(X, np.array(list("abcd"))[y])
    odds = logit(model.predict_proba(X))
    np.testing.assert_allclose(
        model.explain(X).sum(axis=1), odds[:, 1] if n_classes == 2 else odds.max(axis=1), atol=1e-6
    )
    np.testing.assert_allclose(model.explain(X, "a").sum(axis=1), odds[:, 0], atol=1e-6)
    with pytest.raises(ValueError, match="output='z' is not allowed"):
        model.explain(X, "z")


def test_one_of_several_outputs_is_explained_by_name():
    X, y = make_values()
    X = pd.DataFrame(X, columns=["baseline", "b", "c"])
    model = DropoutRegressor((16,), max_iter=3).fit(X, pd.DataFrame({"up": y, "down": -y}))
    found = model.explain(X, "down")
    assert found.columns.tolist() == ["baseline", "b", "c", "baseline_"]
    np.testing.assert_allclose(found.sum(axis=1), model.predict(X)[:, 1], atol=1e-9)
    assert model.feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="name one of 'up', 'down'"):
        model.explain(X)


def test_wide_sparse_rows_are_explained_by_the_columns_that_they_have():
    X = sparse.random_array((600, 5000), density=0.002, format="lil", random_state=0)
    X[::2, 7] = 1
    model = DropoutClassifier(random_state=0).fit(X.tocsr(), np.arange(600) % 2)
    found = model.explain(X.tocsr()[:5]).to_numpy()
    assert not found[:, :-1][X[:5].toarray() == 0].any() and model.feature_importances_.argmax() == 7


def test_a_stored_model_explains_alike_and_holds_no_training_row(tmp_path):
    X, y = make_classes()
    model = DropoutClassifier(max_iter=5, preprocess=None).fit(X, y)
    model.save(tmp_path / "model")
    for stored in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(stored.explain(X), model.explain(X))
        np.testing.assert_array_equal(stored.feature_importances_, model.feature_importances_)
    assert X.astype(np.float32)[0].tobytes() not in pickle.dumps(
        DropoutClassifier(max_iter=1, preprocess=None).fit(X, y)
    )
    made_up = sparse.vstack(model.model_.background.rows).toarray()
    assert (made_up[:, None] == X.astype(np.float32)).sum(axis=2).max() <= 3  # of six columns, by chance


def test_scikit_learn_selects_columns_by_the_importances():
    selector = SelectFromModel(DropoutClassifier(random_state=0)).fit(*make_classes())
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]


def test_images_have_no_columns_to_explain_by():
    images, labels = make_images(40)
    model = DropoutClassifier(network=SMALL_CONVNET, max_iter=1).fit(images, labels)
    assert not hasattr(model, "feature_importances_") and not hasattr(DropoutClassifier(), "feature_importances_")
    with pytest.raises(ValueError, match="needs a table"):
        model.explain(images)
