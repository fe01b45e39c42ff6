import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from scipy import sparse

from tests.conftest import PLAIN, make_classes, make_days, make_table
from tests.engines.test_torch_engine import SMALL_CONVNET, make_images, with_batch_norm
from thinned import ConvNet, DropoutClassifier, DropoutRegressor

X, y = make_classes()
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}


def run_onnx(model, data):
    model.to_onnx("m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    feed = {
        each.name: np.asarray(data if each.name == "X" else data[[each.name]], TYPES[each.type])
        for each in session.get_inputs()
    }
    return session.run(None, feed)


@pytest.mark.parametrize(
    ("settings", "data", "target"),
    [
        ({"max_iter": 5}, X, y),
        ({"max_iter": 5}, X + 1e6, np.where(y, "yes", "no")),
        ({"max_iter": 5}, X * 1e40, y.astype(np.uint64) + np.uint64(2**63)),
        ({"max_iter": 5}, X * 1e-46, y.astype(np.uint8)),
        ({"max_iter": 5}, np.tile(X.clip(0), 30), y),
        (PLAIN | {"activation": "tanh", "scaling": "classic", "dropout": 0.4}, X, X[:, :3] > 0),
        (PLAIN | {"activation": "maxout"}, X, y > 0),
        (PLAIN | {"hidden_layer_sizes": ()}, X, y),
        ({"network": SMALL_CONVNET, "max_iter": 3}, *make_images()),
        ({"network": ConvNet((4, 6), dense=(), batch_norm=True), "max_iter": 3}, *make_images()),
        (
            {"network": ConvNet((4, 4), 5, (1, 2), (), stride=(2, 1)), "activation": "maxout", "max_iter": 3},
            *make_images(),
        ),
    ],
)
def test_both_exports_match_the_classifier(in_tmp, settings, data, target):
    model = DropoutClassifier(**{"random_state": 0} | settings).fit(data, target)
    probabilities, *labels = run_onnx(model, data)
    np.testing.assert_allclose(probabilities, model.predict_proba(data), atol=1e-5)
    assert len(labels) == (target.ndim == 1) and all((found == model.predict(data)).all() for found in labels)
    encoded = model.encoder_.transform(data)
    with torch.no_grad():
        from_torch = model.to_torch()(torch.tensor(encoded.toarray() if sparse.issparse(encoded) else encoded))
    np.testing.assert_allclose(from_torch, model.predict_proba(data), atol=1e-5)


@pytest.mark.filterwarnings("ignore::thinned.data.DataWarning")
@pytest.mark.parametrize("targets", ["spend", ["spend", "visits"]])
def test_the_graph_encodes_a_raw_table_as_the_model_does(in_tmp, targets):
    streets = [f"Straße (a+{i % 20})" if i > 5 else f"rare {i}" for i in range(300)]
    table = make_table().assign(street=streets, member=[0, 1, 1] * 100)
    model = DropoutRegressor(max_iter=5, random_state=0).fit(table.drop(columns=["spend", "churn"]), table[targets])
    new = table.assign(
        city=["  OSLO", "são  paulo", "Kyiv", ""] * 75, visits=[np.nan, 1e9, -3] * 100, member=[0.5, 7, np.nan] * 100
    )
    new.loc[10, "street"] = "unheard of"
    for rows in (table, new):
        np.testing.assert_allclose(run_onnx(model, rows)[0], model.predict(rows), atol=1e-5 * table.spend.std())


def test_the_graph_folds_letters_and_spaces_as_python_does(in_tmp):
    table = pd.DataFrame({"place": ["İzmir", "Μαΐου", "ᾠδῇ", "GROẞ", "a\v\x1f\x85b", "a b"] * 50})
    model = DropoutClassifier(max_iter=5, random_state=0).fit(table, [0, 1, 2, 0, 1, 1] * 50)
    np.testing.assert_allclose(run_onnx(model, table)[0], model.predict_proba(table), atol=1e-5)


def test_what_cannot_be_exported_is_refused_by_name(in_tmp):
    frame = pd.DataFrame({"x": X[:, 0], "note": ["very good", "not good"] * 150})
    with pytest.raises(ValueError, match=r"'note' \(text\)"):
        DropoutClassifier(max_iter=1, column_types={"note": "text"}).fit(frame, y).to_onnx("m.onnx")
    with pytest.raises(ValueError, match="name is empty"):
        DropoutClassifier(max_iter=1).fit(pd.DataFrame({"": ["a", "b"] * 150}), y).to_onnx("m.onnx")
    with pytest.raises(ValueError, match="to_torch"):
        DropoutClassifier(network=with_batch_norm, max_iter=1).fit(X, y).to_onnx("m.onnx")
    assert not list(in_tmp.iterdir())


@pytest.mark.parametrize(
    "settings",
    [{}, {"loss": "poisson"}, {"loss": "gamma", "noise": "gaussian"}, {"loss": "quantile", "quantile": 0.9}],
    ids=str,
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_dates_losses_and_intervals_match(settings, n_outputs, in_tmp, one_recipe):
    frame, values = make_days(1800, drift=0.1)
    frame["day"] += pd.to_timedelta(np.arange(1800) % 10, "h")
    frame.loc[5, "day"] = pd.NaT
    amounts = np.exp(values / 2 + (frame.price > 0) * np.random.default_rng(0).normal(size=1800) / 2)
    amounts = amounts if "gamma" in settings.values() else np.maximum(amounts - 0.6, 0)
    amounts = amounts if n_outputs == 1 else np.column_stack([amounts, values.abs()])
    model = DropoutRegressor(max_iter=8, random_state=0, **settings).fit(frame[:1500], amounts[:1500])
    model.to_onnx("m.onnx", coverage=0.8)
    seconds = (frame[["day"]] - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    inputs = {"day": seconds.to_numpy()} | {name: frame[[name]].to_numpy(np.float32) for name in ("price", "stock")}
    prediction, *bounds = onnxruntime.InferenceSession("m.onnx").run(["prediction", "lower", "upper"], inputs)
    np.testing.assert_allclose(prediction, model.predict(frame), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(np.stack(bounds, axis=-1), model.predict_interval(frame, 0.8), rtol=1e-3, atol=1e-3)
