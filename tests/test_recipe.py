import numpy as np
import pytest

from tests.conftest import PLAIN, make_classes, make_table
from tests.oracle import make_recipe
from thinned import ConvNet, DropoutClassifier
from thinned.settings import Settings
from thinned.settings.defaults import Problem, candidates
from thinned.training.run import rate_factors


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("dropout", 1.0, "below 1"),
        ("dropout", [0.1, -0.1], "each hidden layer"),
        ("input_dropout", float("nan"), "below 1"),
        ("hidden_layer_sizes", (10, 0), "at least 1"),
        ("hidden_layer_sizes", (2.5,), "integer"),
        ("activation", "gelu", "'relu'"),
        ("solver", "lbfgs", "'adam' or 'sgd'"),
        ("l2", -1, "at least 0"),
        ("max_norm", 0, "above 0"),
        ("batch_size", True, "integer"),
        ("learning_rate_init", 0, "above 0"),
        ("early_stopping", "yes", "True or False"),
        ("n_jobs", 0, "threads"),
        ("network", ConvNet, "a ConvNet"),
    ],
)
def test_a_bad_setting_is_named_with_its_value_and_what_is_allowed(name, value, allowed):
    with pytest.raises(ValueError, match=allowed) as caught:
        DropoutClassifier(**{name: value}).fit(*make_classes())
    assert f"{name}={value!r}" in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": "gaussian", "scaling": "classic"}, "mean is 1"),
        ({"engine": "sparse", "activation": "maxout"}, "engine='sparse'"),
        ({"engine": "sparse", "device": "cuda"}, "engine='sparse'"),
        ({"hidden_layer_sizes": (4, 4, 4), "dropout": [0.3, 0.3]}, "or 3, one for each hidden layer"),
        ({"learning_rate_init": [0.1]}, "or 2, one for each layer"),
        ({"early_stopping": True, "validation_fraction": 0}, "no rows are held out"),
        ({"network": ConvNet()}, "ConvNet"),
        ({"column_types": {0: "category"}}, "preprocess='auto'"),
    ],
)
def test_settings_that_clash_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        DropoutClassifier(**PLAIN | settings).fit(*make_classes())


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_layer_sizes": (), "dropout": 0.5},
        {"solver": "sgd", "beta_2": 0.9},
        {"n_iter_no_change": 3},
        {"knots": 8},
    ],
)
def test_a_setting_that_cannot_act_is_not_ignored_silently(settings):
    with pytest.warns(UserWarning, match=f"{list(settings)[-1]}=.* has no effect"):
        DropoutClassifier(**PLAIN | settings).fit(*make_classes())


@pytest.mark.parametrize("kind", ["table", "pixels", "words"])
@pytest.mark.parametrize("n_rows", [1, 40, 5000, 10**7])
def test_given_settings_are_obeyed_in_every_candidate(n_rows, kind):
    given = {"input_dropout": 0.33, "weight_decay": 0.0, "batch_size": 7, "max_iter": 3, "n_networks": 2, "l2": 0.0}
    for recipe in candidates(vars(Settings()) | given, Problem(n_rows, kind, False)):
        assert {name: getattr(recipe, name) for name in given} == given


def test_a_rate_per_layer_sets_the_default_depth():
    table = make_table()
    model = DropoutClassifier(dropout=[0.1] * 4, max_iter=2).fit(table[["age", "city"]], table.churn)
    assert len(model.recipe_.hidden_layer_sizes) == 4


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [0.5, 1, 1, 1, 1, 1]),
        ("linear", [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, 1, 0.8536, 0.5, 0.1464]),
    ],
)
def test_schedules_rise_through_the_warmup_and_then_fall(schedule, expected):
    np.testing.assert_allclose(
        rate_factors(make_recipe(schedule=schedule, warmup=1 / 3), np.arange(6), 6), expected, atol=1e-4
    )
