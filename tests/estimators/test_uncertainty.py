import tracemalloc

import numpy as np
import pytest
from scipy import stats

from tests.conftest import PLAIN, make_classes, make_values
from thinned import DropoutClassifier, DropoutRegressor


@pytest.fixture(scope="module", params=[{}, {"n_networks": 1, "validation_fraction": 0.3}], ids=["folds", "split"])
def regressor(request):
    return DropoutRegressor(max_iter=20, random_state=0, **request.param).fit(*make_values(4000))


@pytest.fixture(scope="module")
def classifier():
    return DropoutClassifier(max_iter=15, random_state=0).fit(*make_classes(3000, 6))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_fresh_rows(regressor, coverage):
    X, y = make_values(4000, seed=1)
    lower, upper = regressor.predict_interval(X, coverage).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(coverage, abs=0.03)


def test_the_standard_deviation_includes_the_noise(regressor):
    X, y = make_values(4000, seed=1)
    mean, std = regressor.predict(X, return_std=True)
    assert ((y - mean) / std).std() == pytest.approx(1, abs=0.1)
    frame = regressor.predict_uncertainty(X, n_samples=20)
    np.testing.assert_allclose(frame[["prediction", "std"]].T, [mean, std])
    np.testing.assert_allclose(frame.model_std, regressor.predict_samples(X, 20).std(axis=0), atol=1e-9)


def test_sets_cover_fresh_rows_and_hold_the_prediction(classifier):
    X, y = make_classes(4000, 6, seed=1)
    sets = classifier.predict_set(X, coverage=0.95)
    assert sets[np.arange(len(y)), y].mean() == pytest.approx(0.95, abs=0.02)
    assert classifier.predict_set(X, coverage=0.1)[np.arange(len(y)), classifier.predict(X)].all()
    assert sets.sum(axis=1).mean() < 2.5


def test_a_sample_is_one_network_whatever_the_batching(classifier):
    X, order = make_classes(700, seed=1)[0], np.random.default_rng(0).permutation(700)
    samples = classifier.predict_samples(X, 12, random_state=3)
    np.testing.assert_array_equal(classifier.predict_samples(X[order], 12, random_state=3), samples[:, order])
    np.testing.assert_array_equal(classifier.predict_samples(X[5:6], 7, random_state=3), samples[:7, 5:6])
    assert len(np.unique(samples[:, 0, 0])) == 12


def test_entropy_and_mutual_information_summarise_the_samples(classifier):
    X = make_classes(50, seed=1)[0]
    samples, frame = classifier.predict_samples(X, 30), classifier.predict_uncertainty(X, 30)
    entropy = stats.entropy(samples.mean(axis=0), axis=1)
    np.testing.assert_allclose(frame.entropy, entropy)
    np.testing.assert_allclose(frame.mutual_information, entropy - stats.entropy(samples, axis=2).mean(axis=0))


def test_summaries_take_no_more_memory_for_more_samples(classifier):
    X, peaks = make_classes(200, seed=1)[0], []
    for n_samples in (10, 10, 1000):
        tracemalloc.start()
        classifier.predict_uncertainty(X, n_samples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_too_few_held_out_rows_are_an_error_that_calibrate_mends():
    X, y = make_values(40)
    with pytest.raises(ValueError, match=r"needs at least 99 held-out rows, and this model has 40"):
        DropoutRegressor(max_iter=2).fit(X, y).predict_interval(X, coverage=0.99)
    model = DropoutRegressor(**PLAIN).fit(X, y)
    with pytest.raises(ValueError, match="this model has 0"):
        model.predict_interval(X)
    X, y = make_values(99, seed=1)
    lower, upper = model.calibrate(X, y).predict_interval(X).T
    assert np.sum((lower - 1e-6 <= y) & (y <= upper + 1e-6)) == 90  # the rank ⌈(99 + 1) × 0.9⌉


@pytest.mark.parametrize("activation", ["relu", "logistic"])
def test_sharing_the_first_layer_among_samples_changes_no_bit(monkeypatch, activation):
    X, y = make_classes()
    model = DropoutClassifier((70, 20), activation, dropout=0.4, max_iter=2).fit(X, y)
    shared = model.predict_samples(X, 3)
    monkeypatch.setattr("thinned.nets.network._MOST_SHARED", 0)
    np.testing.assert_array_equal(model.predict_samples(X, 3), shared)
