from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split

from tests.conftest import PLAIN, make_classes
from thinned import DropoutClassifier, DropoutRegressor, diagnose
from thinned.report import co_adaptation, layer_statistics, scores

MEMORIZING = {
    "hidden_layer_sizes": (256, 256),
    "dropout": 0,
    "weight_decay": 0,
    "early_stopping": False,
    "max_iter": 200,
}
STARVED = {"hidden_layer_sizes": (64,), "dropout": 0.9, "l2": 1.0, "max_iter": 5}


@pytest.mark.parametrize(
    ("settings", "verdict"), [(MEMORIZING, "overfitting"), (STARVED, "underfitting"), ({}, "good fit")]
)
@pytest.mark.parametrize(("kind", "data"), [(DropoutClassifier, load_digits), (DropoutRegressor, load_diabetes)])
def test_the_verdict_is_right_and_its_advice_helps(kind, data, settings, verdict):
    size = 150 if data is load_digits and settings is MEMORIZING else 0.6
    X, X_test, y, y_test = train_test_split(*data(return_X_y=True), train_size=size, random_state=0)
    model = kind(**settings, random_state=0).fit(X, y)
    diagnosis = diagnose(model, X_test, y_test)
    assert (diagnosis.verdict, bool(diagnosis.settings)) == (verdict, verdict != "good fit")
    if diagnosis.settings:
        advised = clone(model).set_params(**diagnosis.settings).fit(X, y)
        assert diagnose(advised, X_test, y_test).held_out_loss < diagnosis.held_out_loss


def test_scores_agree_with_scikit_learn():
    X, y = make_classes(400, 6)
    model = DropoutClassifier(**PLAIN | {"max_iter": 1}).fit(X, y)
    found, probabilities = scores(model, X, y), model.predict_proba(X)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities))
    assert found["top5_error"] == pytest.approx(1 - metrics.top_k_accuracy_score(y, probabilities, k=5))
    assert found["accuracy"] == model.score(X, y)
    regressor = DropoutRegressor(**PLAIN).fit(X, y)
    assert scores(regressor, X, y)["r2"] == pytest.approx(regressor.score(X, y))


def test_dropout_lowers_co_adaptation():
    X, y = load_digits(return_X_y=True)
    plain, dropped = (DropoutClassifier(**PLAIN | {"dropout": rate}).fit(X / 16, y) for rate in (0, 0.5))
    assert 0 < co_adaptation(dropped, X / 16, y) < 0.7 * co_adaptation(plain, X / 16, y)


def test_dead_units_and_norms_are_counted():
    X, y = make_classes()
    init = [(np.full((6, 4), 0.5), [-100, 0, 0, 100])]
    model = DropoutClassifier(
        **PLAIN | {"hidden_layer_sizes": (4,), "init": init, "learning_rate_init": [0, 1e-3]}
    ).fit(X, y)
    (row,) = layer_statistics(model, X).itertuples()
    assert (row.dead_share, row.zero_share, row.largest_norm) == pytest.approx(
        (0.25, 0.25 + np.mean(X.sum(1) <= 0) / 2, 1.5**0.5)
    )


def test_the_page_is_self_contained_and_keeps_users_text_as_text(in_tmp):
    X, y = make_classes()
    hostile = '<script src="x">{{ 7*7 }}$\\frac{'
    frame, labels = (
        pd.DataFrame(X, columns=[hostile, *"bcdef"]),
        pd.Series(np.where(y, "<img src=x>", "b"), name="</title><b>"),
    )
    diagnosis = diagnose(
        DropoutClassifier(**PLAIN | {"preprocess": "auto"}, max_norm=1).fit(frame, labels),
        frame,
        labels,
        compare=(frame, labels),
    )
    assert diagnosis.sweep.training_loss.iloc[0] < diagnosis.sweep.training_loss.iloc[-1]
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    diagnosis.to_html("r.html")
    parser.feed((in_tmp / "r.html").read_text("utf-8"))
    assert {hostile, "<img src=x>"} <= set(texts)
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    assert [attributes["src"][:14] for tag, attributes in tags if tag == "img"] == ["data:image/png"] * (
        5 + len(diagnosis.effects.plotted)
    )
    assert diagnosis._repr_html_().count("<") == 2
