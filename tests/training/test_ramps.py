"""Ramps, column decay and weight averaging, each against its definition."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.conftest import PLAIN, make_classes
from tests.oracle import LOSSES, assert_matches_reference, make_recipe
from thinned import ConvNet, DropoutClassifier, DropoutRegressor
from thinned.data import fit_encoder
from thinned.engines import Examples, new_net
from thinned.training.ramps import Ramps


def make_ramps(seed, most_corners=9):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": np.where(random.random(90) < 0.2, np.nan, random.lognormal(size=90)),
            "flag": random.integers(2, size=90),
            "city": random.choice(["Oslo", "Lima", "Pune"], 90),
            "size": random.normal(size=90),
        }
    )
    encoder = fit_encoder(table, knots=9)
    targets, weights = random.normal(size=(90, 1)).astype(np.float32), np.ones(90, np.float32)
    data = Examples(encoder.transform(table), targets, weights, LOSSES["squared"], 1)
    return Ramps(data, encoder, 1.3, most_corners)


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


@pytest.mark.parametrize("seed", range(3))
def test_a_ramp_rises_between_two_knots_and_has_a_mean_of_zero(seed):
    ramps = make_ramps(seed)
    value, *rising, gap = dense(ramps.examples.X)[:, ramps.columns == 0].T
    knots, is_present = ramps.encoder.numbers.knots[0], gap == 0
    assert len(rising) == 8 and 0 < is_present.mean() < 1
    for k, ramp in enumerate(rising):
        expected = np.interp(value[is_present], knots[k : k + 2], [0, 1.3 / np.sqrt(8)])
        np.testing.assert_allclose(ramp[is_present], expected - expected.mean(), atol=1e-5)
        assert not ramp[~is_present].any()


def test_with_no_gain_they_are_the_hats_of_fewer_knots():
    ramps = replace(make_ramps(0, most_corners=3), gain=0.0)
    value, *hats = dense(ramps.examples.X)[:, ramps.columns == 3].T
    for hat, heights in zip(hats, np.eye(3), strict=True):
        expected = np.interp(value, ramps.encoder.numbers.knots[2], np.interp(range(9), [0, 4, 8], heights))
        np.testing.assert_allclose(hat, expected, atol=1e-5)


@pytest.mark.parametrize("most_corners", [2, 4, 9])
def test_training_on_ramps_matches_autograd_and_folds_into_the_same_function(most_corners):
    ramps, recipe = make_ramps(0, most_corners), make_recipe(hidden_layer_sizes=(20, 9), dropout=0.2, batch_size=16)
    assert_matches_reference(recipe, ramps.examples)
    net = new_net(recipe, ramps.examples.X.shape[1:], 1, seed=0)
    np.testing.assert_allclose(ramps.folded(net).outputs(ramps.data.X), net.outputs(ramps.examples.X), atol=1e-5)
    assert np.bincount(ramps.columns).tolist() == [most_corners + 1, 1, 3, most_corners]


@pytest.mark.parametrize("engine", ["sparse", "torch"])
@pytest.mark.parametrize("scaling", ["inverted", "classic"])
def test_averaging_keeps_a_running_average_of_the_epochs_weights(engine, scaling):
    X, y = make_classes()
    settings = PLAIN | {"schedule": "constant", "engine": engine, "scaling": scaling, "dropout": 0.2}
    epochs = [DropoutClassifier(**settings | {"max_iter": count}).fit(X, y).coefs_ for count in (1, 2, 3)]
    model = DropoutClassifier(**settings | {"max_iter": 3}, averaging=0.6, validation_fraction=0.0).fit(X, y)
    for found, (first, second, third) in zip(model.coefs_, zip(*epochs, strict=True), strict=True):
        np.testing.assert_allclose(found, 0.36 * first + 0.24 * second + 0.4 * third, atol=1e-6)
    own_loss = -np.log(model.predict_proba(X)[np.arange(len(y)), y]).mean()
    assert model.history_.train_loss.iloc[-1] == pytest.approx(own_loss, rel=0.1)


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_column_decay_takes_the_same_amount_from_every_column(engine):
    X, y = make_classes()
    settings = PLAIN | {"schedule": "constant", "engine": engine, "max_iter": 1}
    before, after = (DropoutClassifier(**settings, column_decay=each).fit(X, y).coefs_[0] for each in (0.0, 0.2))
    sizes = np.sqrt(np.square(before).mean(axis=1))
    np.testing.assert_allclose(after, before * (1 - 0.2 * np.sqrt(np.square(sizes).mean()) / sizes)[:, None], atol=1e-6)


def test_column_decay_finds_the_few_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(2400, 30))
    y = (X[:, 0] > 0.5) * X[:, 1]
    models = (DropoutRegressor(n_networks=1, column_decay=each, random_state=0) for each in (0.0, 0.3))
    without, with_it = (1 - model.fit(X[:600], y[:600]).score(X[600:], y[600:]) for model in models)
    assert with_it < 0.7 * without


@pytest.mark.parametrize("given", [{"max_norm": 1.0}, {"l1": 0.01}, {"input_dropout": 0.1}, {"hidden_layer_sizes": 8}])
def test_what_speaks_of_the_stored_weights_turns_ramps_and_averaging_off(given):
    model = DropoutClassifier(**given, max_iter=30, random_state=0).fit(*make_classes(100))
    assert not model.blend_[["ramp_gain", "averaging"]].to_numpy().any()


def test_settings_that_cannot_act_say_so():
    X, y = make_classes(100)
    with pytest.warns(UserWarning, match="ramp_gain=1.0 has no effect: no column"):
        DropoutClassifier(**PLAIN, ramp_gain=1.0).fit(X, y)
    model = DropoutClassifier(ramp_gain=1.0, max_iter=2, warm_start=True, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="ramp_gain=1.0 has no effect: only a new net"):
        model.fit(X, y)
    with pytest.raises(ValueError, match=r"averaging=0\.5 is allowed only for a fully connected net"):
        replace(model.recipe_, network=ConvNet(), engine="torch", averaging=0.5)
