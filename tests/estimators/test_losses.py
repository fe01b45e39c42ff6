import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import GammaRegressor, PoissonRegressor, QuantileRegressor

from tests.conftest import PLAIN
from thinned import DropoutRegressor, load
from thinned.report import scores

pytestmark = pytest.mark.usefixtures("one_recipe")


def make_amounts(n_rows=3000, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, size=(n_rows, 2))
    mean = 50 * np.exp(X[:, 0] - 0.5 * X[:, 1])
    return X, random.gamma(2, mean / 2), mean


@pytest.mark.parametrize("engine", ["sparse", "torch"])
@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({"loss": "poisson"}, PoissonRegressor(alpha=0)),
        ({"loss": "gamma"}, GammaRegressor(alpha=0)),
        ({"loss": "absolute_error"}, QuantileRegressor(alpha=0)),
        ({"loss": "quantile", "quantile": 0.8}, QuantileRegressor(quantile=0.8, alpha=0)),
    ],
    ids=str,
)
def test_a_linear_model_is_scikit_learns(settings, reference, engine):
    X, y, _ = make_amounts(400)
    linear = PLAIN | {"hidden_layer_sizes": (), "batch_size": 400, "max_iter": 250, "learning_rate_init": 0.1}
    model = DropoutRegressor(**linear, **settings, engine=engine).fit(X, y / 50)
    np.testing.assert_allclose(model.predict(X), reference.fit(X, y / 50).predict(X), atol=0.02)
    np.testing.assert_allclose(model.to_torch()(torch.tensor(X).float()).detach(), model.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "quantile"), [("gamma", None), ("poisson", None), ("absolute_error", None), ("quantile", 0.9)]
)
def test_the_defaults_find_the_mean_or_the_quantile(loss, quantile, tmp_path):
    DropoutRegressor(loss=loss, quantile=quantile, random_state=0).fit(*make_amounts()[:2]).save(tmp_path / "model")
    model, (X, _, mean) = load(tmp_path / "model"), make_amounts(seed=1)
    expected = mean if loss in ("gamma", "poisson") else stats.gamma.ppf(quantile or 0.5, 2, scale=mean / 2)
    assert (model.loss, model.quantile) == (loss, quantile)
    assert np.median(np.abs(model.predict(X) / expected - 1)) < 0.11


def test_the_scores_have_the_loss():
    X, y, _ = make_amounts(200)
    for settings, name, measure in [
        ({"loss": "poisson"}, "poisson_deviance", metrics.mean_poisson_deviance),
        ({"loss": "gamma"}, "gamma_deviance", metrics.mean_gamma_deviance),
        ({"loss": "quantile", "quantile": 0.5}, "pinball_loss", metrics.mean_pinball_loss),
    ]:
        model = DropoutRegressor((8,), max_iter=2, **settings).fit(X, y)
        expected = measure(y, model.predict(X), sample_weight=X[:, 0] + 1)
        assert scores(model, X, y, X[:, 0] + 1)[name] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "first", "message"),
    [
        ({"loss": "poisson"}, -1, "is -1 in row 0, which loss='poisson' does not allow"),
        ({"loss": "gamma"}, 0, "is 0 in row 0, .* use loss='poisson'"),
        ({"loss": "quantile"}, 1, "quantile=None is not allowed"),
        ({"quantile": 0.9}, 1, "quantile=0.9 is not allowed with loss='squared_error'"),
        ({"loss": "quantile", "quantile": 1}, 1, "between 0 and 1"),
        ({"loss": "huber"}, 1, "loss='huber' is not allowed"),
    ],
)
def test_what_a_loss_cannot_do_is_refused(settings, first, message):
    with pytest.raises(ValueError, match=message):
        DropoutRegressor(**settings).fit([[0], [1], [2]], [first, 1, 2])


def test_training_goes_on_only_under_the_same_loss(tmp_path):
    X, y, _ = make_amounts(100)
    model = DropoutRegressor((8,), max_iter=1, warm_start=True, checkpoint=tmp_path / "state").fit(X, y)
    with pytest.raises(ValueError, match="when training goes on"):
        model.set_params(loss="gamma").fit(X, y)
    first = DropoutRegressor((8,), max_iter=1, loss="poisson", checkpoint=tmp_path / "other").fit(X, y)
    with pytest.raises(ValueError, match="other loss"):
        first.set_params(loss="gamma").fit(X, y)


def test_a_start_under_another_link_gives_only_its_hidden_layers():
    X, y, mean = make_amounts()
    start = DropoutRegressor((32,), max_iter=5, random_state=0).fit(X, y)
    model = DropoutRegressor(init=start, loss="gamma", max_iter=10, random_state=0).fit(X, y)
    assert np.median(np.abs(model.predict(X) / mean - 1)) < 0.1
