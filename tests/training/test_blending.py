import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.model_selection import TimeSeriesSplit

from tests.conftest import assert_same_weights, make_classes, make_days, make_values
from thinned import DropoutClassifier, DropoutRegressor, load
from thinned.model.targets import Values
from thinned.settings import Settings, values_of
from thinned.training import Run, blending, version_1

X, y = make_values(400)


@pytest.fixture(scope="module")
def blend():
    model = DropoutRegressor(max_iter=8, random_state=0).fit(X, y)
    assert len(model.blend_) > 1 and np.ptp(model.network_shares_) > 0.005
    return model


def test_a_prediction_is_the_networks_average_by_their_shares(blend):
    encoded, targets = blend.encoder_.transform(X), blend.model_.targets
    each = np.hstack([network.outputs(encoded) * targets.scale + targets.offset for network in blend.networks_])
    np.testing.assert_allclose(blend.predict(X), each @ blend.network_shares_, atol=1e-6)
    assert blend.network_shares_.sum() == pytest.approx(1) and blend.blend_.share.is_monotonic_decreasing
    assert blend.blend_.iloc[0].drop("share").to_dict() == blend.recipe_.settings()


def test_files_exports_and_explanations_keep_the_shares(blend, in_tmp):
    expected = blend.predict(X)
    blend.save("m")
    np.testing.assert_array_equal(load("m").predict_interval(X), blend.predict_interval(X))
    assert load("m").blend_.equals(blend.blend_)
    blend.to_onnx("m.onnx", coverage=0.9)
    found, lower, upper = onnxruntime.InferenceSession("m.onnx").run(None, {"X": X.astype(np.float32)})
    np.testing.assert_allclose(np.c_[found, lower, upper], np.c_[expected, blend.predict_interval(X)], atol=1e-3)
    encoded = blend.encoder_.transform(X).toarray()
    np.testing.assert_allclose(blend.to_torch()(torch.from_numpy(encoded)).detach(), expected, atol=1e-4)
    np.testing.assert_allclose(blend.explain(X[:5]).sum(axis=1), expected[:5], atol=1e-6)


def test_samples_come_from_each_network_by_its_share(blend):
    np.testing.assert_allclose(np.bincount(blend.model_._turns(1000)) / 1000, blend.network_shares_, atol=0.002)


def test_the_weights_are_those_of_a_known_mixture():
    random = np.random.default_rng(0)
    predictions = random.normal(size=(3, 5000, 1))
    truth = np.tensordot([0.6, 0.3, 0.1], predictions, 1) + 0.1 * random.normal(size=(5000, 1))
    fold, targets = blending._Fold(predictions, truth, np.ones(5000)), Values(np.zeros(1), np.ones(1))
    np.testing.assert_allclose(blending._best_weights([fold], np.arange(3), targets), [0.6, 0.3, 0.1], atol=0.01)


def test_held_out_rows_never_set_the_weights_that_predict_them(monkeypatch):
    held_out = blending._held_out
    folds = []

    def with_a_first_fold_that_favours_one_recipe(runs, targets, count):
        folds.append(fold := held_out(runs, targets, count))
        return fold._replace(truth=fold.predictions[1]) if len(folds) == 1 else fold

    monkeypatch.setattr(blending, "_LEAST_WEIGHT", 0)
    fair = DropoutRegressor(max_iter=3, random_state=0).fit(X, y).model_.held_out[0]
    monkeypatch.setattr(blending, "_held_out", with_a_first_fold_that_favours_one_recipe)
    swayed = DropoutRegressor(max_iter=3, random_state=0).fit(X, y).model_.held_out[0]
    is_first = fair.members == 0
    np.testing.assert_allclose(swayed.predictions[is_first], fair.predictions[is_first], atol=1e-4)
    assert np.abs(swayed.predictions - fair.predictions)[~is_first].max() > 0.01


@pytest.mark.parametrize("given", [{"n_networks": 1}, {"n_networks": 4}, {"hidden_layer_sizes": 8}])
def test_a_given_number_of_networks_or_a_given_net_is_no_blend(given):
    model = DropoutRegressor(**given, max_iter=2).fit(X, y)
    assert len(model.blend_) == 1 and len(model.networks_) == given.get("n_networks", 1)


def test_every_recipe_obeys_what_is_given_and_adds_no_penalty_to_a_given_one():
    model = DropoutRegressor(dropout=0.3, weight_decay=0.0, max_iter=2, random_state=0).fit(X, y)
    assert set(model.blend_.dropout.explode()) == {0.3}
    assert not model.blend_[["l1", "l2", "weight_decay", "column_decay"]].to_numpy().any()


def test_a_blend_goes_on_with_each_networks_own_recipe_and_history(blend, in_tmp):
    blend.save("m")
    model = load("m").set_params(max_iter="auto").partial_fit(X, y)
    assert model.blend_[["share", "dropout"]].equals(blend.blend_[["share", "dropout"]])
    model = DropoutRegressor(max_iter=3, n_iter_no_change=3, warm_start=True, random_state=0).fit(X, y)
    earlier = set(model.history_.validation_loss)
    history = model.fit(X, y).history_
    assert history.epoch.tolist() == [1, 2, 3, 4, 5, 6] * len(model.networks_)
    assert set(history.query("epoch <= 3").validation_loss) <= earlier


def test_after_splits_in_time_every_recipe_learns_from_all_the_rows():
    model = DropoutRegressor(cv=TimeSeriesSplit(2), max_iter=4, random_state=0).fit(*make_days(600))
    assert len(model.networks_) == 2 * len(model.blend_) > 2 and model.model_.seen.has_trained.all()


@pytest.mark.parametrize("n_slices", [9, 60])
def test_a_resumed_blend_ends_as_an_unbroken_one(n_slices, in_tmp, monkeypatch):
    data, settings, advance, calls = make_classes(), {"max_iter": 6, "random_state": 0, "n_jobs": 1}, Run.advance, []

    def advance_then_stop(run, n_threads):
        calls.append(advance(run, n_threads))
        if len(calls) == n_slices:
            raise KeyboardInterrupt

    monkeypatch.setattr("thinned.training.checkpoint._SECONDS", 0)
    monkeypatch.setattr(Run, "advance", advance_then_stop)
    with pytest.raises(KeyboardInterrupt):
        (model := DropoutClassifier(**settings, checkpoint="c")).fit(*data)
    assert model.predict(data[0]).shape == (300,)
    assert_same_weights(model.fit(*data), DropoutClassifier(**settings).fit(*data))


def test_a_checkpoint_of_version_1_with_two_recipes_gives_them_back(blend):
    stored = blend.recipe_.to_json() | {"l1": 0.0, "knots": [7, 6], "dropout": [[0.2] * 3, [0.05] * 2]}
    stored |= {"hidden_layer_sizes": [[128] * 3, [256] * 2], "learning_rate_init": [[0.012] * 4, [0.016] * 3]}
    stored = {name: value for name, value in stored.items() if name not in ("averaging", "ramp_gain", "column_decay")}
    first, second = version_1.stored_recipes(stored, values_of(Settings(max_iter=5)))
    assert (first.hidden_layer_sizes, first.knots, first.max_iter, first.ramp_gain) == ((128,) * 3, 7, 5, 0)
    assert (second.dropout, second.learning_rate_init, second.averaging) == ((0.05,) * 2, (0.016,) * 3, 0)
