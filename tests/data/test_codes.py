import numpy as np
import onnxruntime
import pandas as pd
import pytest

from thinned import DropoutClassifier, DropoutRegressor, load
from thinned.data.columns.codes import is_code


def make_stores(n_rows=2400):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"store": 7 * random.integers(150, size=n_rows), "age": random.integers(18, 80, n_rows)})
    return X, random.normal(size=150)[X.store // 7] + np.sin(X.age / 20) + 0.1 * random.normal(size=n_rows)


def codes_of(model):
    return [name for name, _, note in model.encoder_.describe() if "a code" in note]


def test_a_code_is_learnt_as_well_as_a_category(in_tmp):
    X, y = make_stores()
    models = [
        DropoutRegressor(column_types=kinds, n_networks=1, random_state=0) for kinds in (None, {"store": "category"})
    ]
    own, as_category = (np.std(model.fit(X[:1800], y[:1800]).predict(X[1800:]) - y[1800:]) for model in models)
    assert codes_of(models[0]) == ["store"] and own < 1.2 * as_category < 0.3
    models[0].save("m")
    models[0].to_onnx("m.onnx")
    rows = X[:50].assign(store=np.arange(50) * 30)  # known codes, and new ones between and beyond them
    (exported,) = onnxruntime.InferenceSession("m.onnx").run(None, {"X": rows.to_numpy(np.float32)})
    np.testing.assert_allclose(exported, load("m").predict(rows), atol=1e-4)


def test_classes_tell_codes_too_and_a_given_kind_is_obeyed():
    X, y = make_stores()
    labels = np.digitize(y, [0, 1])
    assert codes_of(DropoutClassifier(max_iter=1, n_networks=1).fit(X.to_numpy(), labels)) == ["x0"]
    for given in ({"column_types": {"store": "number"}}, {"knots": 0}):
        assert not codes_of(DropoutClassifier(max_iter=1, n_networks=1, **given).fit(X, labels))


@pytest.mark.parametrize("effect", [np.zeros_like, np.sqrt, lambda x: 3.0 * (x > 20), lambda x: np.sin(x / 8)])
def test_amounts_are_hardly_ever_taken_for_codes(effect):
    random, found = np.random.default_rng(0), []
    for _ in range(50):
        amounts = random.integers(random.integers(40, 400), size=2000).astype(float)
        found.append(is_code(amounts, (effect(amounts) + random.normal(size=2000))[:, None]))
    assert sum(found) <= 1


def test_a_category_of_thousands_of_values_is_kept_whole_and_trained_as_a_table():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"user": [f"u{k}" for k in range(2500)] * 4, "hour": random.random(10_000)})
    model = DropoutClassifier(n_networks=1, max_iter=1).fit(X, random.integers(2, size=10_000))
    assert model.encoder_.describe()[0][2] == "one-hot, 2500 values" and model.recipe_.ramp_gain
