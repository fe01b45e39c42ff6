"""The arithmetic of dropout and decay, worked by hand, through the real training code."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax

from tests.conftest import PLAIN, make_classes
from thinned import DropoutClassifier, DropoutRegressor, Network

STEP = PLAIN | {"solver": "sgd", "momentum": 0.0, "learning_rate_init": 0.1, "schedule": "constant", "max_iter": 1}


def one_weight(**settings):
    """w = 2 at x = 1 with a target of 1.75, so that the loss gradient is 0.5."""
    model = DropoutRegressor(**STEP | {"hidden_layer_sizes": (), "init": [([[2.0]], [0.0])]} | settings)
    return model.fit([[1.0]], [1.75]).coefs_[0].item()


def test_l2_adds_twice_lambda_times_the_weight_to_the_gradient():
    assert one_weight(l2=0.01) == pytest.approx(1.946)
    assert one_weight() == pytest.approx(1.95)


def test_l2_and_decoupled_decay_agree_only_under_plain_sgd():
    def difference(**settings):
        return abs(one_weight(l2=0.01, max_iter=5, **settings) - one_weight(weight_decay=0.02, max_iter=5, **settings))

    assert difference() < 1e-6
    assert difference(momentum=0.9) > 1e-3
    assert difference(solver="adam", momentum=0.9) > 1e-3


def test_inverted_dropout_doubles_survivors_and_keeps_the_mean():
    outputs = np.array([[2, 4, 1, 3]], np.float32)
    settings = {"hidden_layer_sizes": (), "input_dropout": 0.5, "init": [(np.eye(4), np.zeros(4))]}
    model = DropoutRegressor(**STEP | settings | {"learning_rate_init": 1e-30}).fit(outputs, outputs)
    samples = model.predict_samples(outputs, 4000)[:, 0]
    assert [4, 0, 2, 0] in samples.round(6).tolist()
    np.testing.assert_allclose(samples.mean(axis=0), outputs[0], rtol=4 / np.sqrt(4000))
    np.testing.assert_allclose(model.predict(outputs), outputs)


def test_a_dropped_unit_gets_no_gradient_in_or_out():
    init = [(np.full((3, 200), 0.125), np.zeros(200)), (np.full((200, 1), 0.01), [0.0])]
    model = DropoutRegressor(**STEP | {"hidden_layer_sizes": (200,), "dropout": 0.5, "init": init}).fit(
        [[1, 2, 3]], [0]
    )
    moved_in, moved_out = (model.coefs_[0] != 0.125).any(axis=0), model.coefs_[1][:, 0] != np.float32(0.01)
    assert 70 < moved_in.sum() < 130
    np.testing.assert_array_equal(moved_in, moved_out)
    np.testing.assert_array_equal(moved_in, model.intercepts_[0] != 0)


def test_classic_scaling_is_inverted_scaling_with_converted_settings():
    # The conversion is for weights. Biases cannot have a rate of their own, so they are kept still by tiny steps.
    (X, y), keep = make_classes(), 0.6
    shared = STEP | {"dropout": 1 - keep, "input_dropout": 1 - keep, "batch_size": 300}
    start = DropoutClassifier(**shared).fit(X, y)
    classic = DropoutClassifier(**shared | {"init": start, "scaling": "classic", "l2": 0.01, "max_norm": 1.5}).fit(X, y)
    converted = {"init": start, "learning_rate_init": 0.1 * keep**2, "l2": 0.01 / keep**2, "max_norm": 1.5 * keep}
    inverted = DropoutClassifier(**shared | converted).fit(X, y)
    for first, second, before in zip(classic.coefs_, inverted.coefs_, start.coefs_, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-6)
        assert np.abs(first - before).max() > 1e-3


@pytest.mark.parametrize("scaling", ["inverted", "classic"])
def test_a_pretrained_net_predicts_as_before_until_it_is_trained(scaling):
    X, y = make_classes()
    pretrained = DropoutClassifier(**PLAIN).fit(X, y)
    settings = {
        "init": pretrained,
        "dropout": 0.5,
        "input_dropout": 0.2,
        "scaling": scaling,
        "learning_rate_init": 1e-20,
    }
    np.testing.assert_allclose(
        DropoutClassifier(**STEP | settings).fit(X, y).predict_proba(X), pretrained.predict_proba(X), atol=1e-6
    )


def test_the_scaled_net_is_the_geometric_mean_of_all_thinned_nets():
    X, y = make_classes()
    model = DropoutClassifier(**PLAIN | {"hidden_layer_sizes": (6,), "dropout": 0.5}).fit(X, y)
    (first, second), logs = model.coefs_, []
    for mask in itertools.product([0, 2], repeat=6):
        thinned = Network([first, second * np.float32(mask)[:, None]], model.intercepts_, "relu", (0, 0))
        logs.append(np.log(softmax(thinned.outputs(X).astype(float), axis=1)))
    np.testing.assert_allclose(softmax(np.mean(logs, axis=0), axis=1), model.predict_proba(X), atol=1e-5)


def test_linear_regression_with_input_dropout_is_ridge():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 4)) @ random.normal(size=(4, 4))
    X -= X.mean(axis=0)
    y, p = X @ [1, -2, 0.5, 1], 0.3
    settings = {
        "hidden_layer_sizes": (),
        "input_dropout": p,
        "learning_rate_init": 0.005,
        "schedule": "linear",
        "max_iter": 400,
    }
    gram = X.T @ X
    ridge = np.linalg.solve(gram + p / (1 - p) * np.diag(np.diag(gram)), X.T @ y)
    np.testing.assert_allclose(DropoutRegressor(**STEP | settings).fit(X, y).coefs_[0][:, 0], ridge, atol=0.03)
    assert np.abs(ridge - [1, -2, 0.5, 1]).max() > 0.5
