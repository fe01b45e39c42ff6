import tracemalloc

import numpy as np
import pytest
from scipy import stats

from tests.conftest import PLAIN, coverage_of, make_classes, make_frauds, make_values
from thinned import DropoutClassifier, DropoutRegressor, load

pytestmark = pytest.mark.usefixtures("one_recipe")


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
    for n_samples in (100, 100, 1000):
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


def make_spending(n_rows, seed=0):
    """A quarter zeros, and a long tail."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, np.exp(0.6 * X[:, 0] + random.normal(size=n_rows)) * (random.logistic(size=n_rows) < 1.4 + X[:, 0])


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_intervals_follow_the_skew_and_stay_above_zero(loss, tmp_path):
    DropoutRegressor(loss=loss, max_iter=15, random_state=0).fit(*make_spending(5000)).save(tmp_path / "model")
    model, (X, y) = load(tmp_path / "model"), make_spending(20_000, seed=1)
    lower, upper = model.predict_interval(X).T
    by_prediction = coverage_of(model, X, y)[np.argsort(model.predict(X))].reshape(5, -1).mean(axis=1)
    assert lower.min() == 0 and np.all((by_prediction > 0.85) & (by_prediction < 0.95))
    narrow = model.predict_interval(X, 0.6)
    assert np.all(lower <= narrow[:, 0]) and np.all(narrow[:, 1] <= upper)


def test_a_long_tail_on_one_side_is_missed_as_often_as_the_short_one():
    random = np.random.default_rng(0)
    X = random.normal(size=(14_000, 2))
    y = X[:, 0] - random.exponential(size=len(X))
    lower, upper = DropoutRegressor(max_iter=10, random_state=0).fit(X[:4000], y[:4000]).predict_interval(X[4000:]).T
    assert [np.mean(y[4000:] < lower), np.mean(y[4000:] > upper)] == pytest.approx([0.05, 0.05], abs=0.02)
    assert lower.min() < 0


def test_intervals_follow_noise_that_the_prediction_does_not_show():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, size=(14_000, 5))
    y = X[:, 0] + np.exp(1.2 * X[:, 1]) * random.normal(size=len(X))
    model = DropoutRegressor(random_state=0).fit(X[:4000], y[:4000])
    by_noise = coverage_of(model, X[4000:], y[4000:])[np.argsort(X[4000:, 1])].reshape(4, -1).mean(axis=1)
    assert by_noise == pytest.approx(0.9, abs=0.06)  # one width for all would give 1.0 to 0.7


@pytest.mark.parametrize("n_rows", [20, 29, 30])
def test_few_rows_are_covered_on_average(n_rows):
    X, y = make_values(1000, seed=99)
    covered, within_two = [], []
    for seed in range(12):
        model = DropoutRegressor(max_iter=60, random_state=seed).fit(*make_values(n_rows, seed))
        mean, std = model.predict(X, return_std=True)
        covered.append(coverage_of(model, X, y).mean())
        within_two.append(np.mean(np.abs(y - mean) < 2 * std))
    # One fit on 30 rows covers 0.9 ± 0.06, so this is three standard errors of the mean.
    assert 0.85 < np.mean(covered) < 0.95 and np.mean(within_two) > 0.9


def test_sets_cover_a_rare_class(tmp_path):
    DropoutClassifier(max_iter=10, random_state=0).fit(*make_frauds()).save(tmp_path / "model")
    X, y = make_frauds(50_000, seed=1)
    sets = load(tmp_path / "model").predict_set(X)
    assert sets[y == "fraud", 0].mean() == pytest.approx(0.9, abs=0.06) and sets[y == "ok", 1].mean() > 0.88
    assert sets[y == "ok", 0].mean() < 0.7


def test_a_negative_value_in_calibrate_takes_the_floor_away():
    X, y = make_spending(600)
    model = DropoutRegressor(max_iter=3, random_state=0).fit(X[:300], y[:300])
    assert model.predict_interval(X).min() == 0
    assert model.calibrate(X[300:], y[300:] - 1).predict_interval(X).min() < 0
