import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.conftest import PLAIN, make_classes
from thinned import DropoutClassifier, diagnose
from thinned.report import scores


def rare_class(common, rare):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1500, 4))
    return X, np.where(X[:, 0] + 2 * generator.normal(size=1500) > 4, rare, common)


@pytest.mark.parametrize(
    ("common", "rare", "sought"), [(0, 1, 1), (1, 0, 1), (False, True, True), ("ok", "fraud", "fraud"), (2, 1, 1)]
)
def test_two_classes_are_scored_for_the_one_that_is_sought(common, rare, sought):
    X, y = rare_class(common, rare)
    model = DropoutClassifier(**PLAIN).fit(X, y)
    found, probability = scores(model, X, y), model.predict_proba(X)[:, model.classes_.tolist().index(sought)]
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(y == sought, probability))
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(y == sought, probability))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, model.predict(X)))
    assert found[f"recall_{rare}"] == np.mean(model.predict(X)[y == rare] == rare) < 0.2


def test_several_classes_are_averaged_over_those_that_have_rows():
    X, y = make_classes(400, 4)
    model = DropoutClassifier(**PLAIN | {"max_iter": 1}).fit(X, y)
    expected = metrics.roc_auc_score(y, model.predict_proba(X), multi_class="ovr")
    assert scores(model, X, y)["roc_auc"] == pytest.approx(expected)
    X, y = X[y != 0], y[y != 0]
    found = scores(model, X, y)
    assert np.isnan(found["recall_0"])
    expected = metrics.recall_score(y, model.predict(X), labels=[1, 2, 3], average="macro")
    assert found["balanced_accuracy"] == pytest.approx(expected)
    assert np.isnan(scores(model, X[y == 1], y[y == 1])["roc_auc"])


def test_labels_are_scored_by_name():
    X, _ = make_classes()
    y = pd.DataFrame({"red": X[:, 0] > 0, "round": X[:, 1] > 1})
    model = DropoutClassifier(**PLAIN | {"max_iter": 1}).fit(X, y)
    found = scores(model, X, y)
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(y, model.predict_proba(X)))
    assert found["recall_round"] == pytest.approx(metrics.recall_score(y["round"], model.predict(X)[:, 1]))


def test_the_page_gives_recalls_with_labels_as_text():
    X, y = rare_class("ok", "<b>fraud")
    model = DropoutClassifier(**PLAIN).fit(X, y)
    page = diagnose(model, X, y).to_html()
    recall = scores(model, X, y)["recall_<b>fraud"]
    assert f"<td>&lt;b&gt;fraud</td><td>{np.sum(y != 'ok')}</td><td>{recall:.1%}" in page
    assert "ROC AUC" in page


def test_a_net_that_fits_only_its_training_rows_overfits():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(400, 3000)), generator.integers(2, size=400)
    model = DropoutClassifier((64,), max_iter=5, early_stopping=False, random_state=0).fit(X[:200], y[:200])
    assert "no better than a constant" in str(diagnosis := diagnose(model, X[200:], y[200:]))
    assert diagnosis.verdict == "overfitting"
