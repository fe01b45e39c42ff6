"""A good fit is claimed only for what was checked."""

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from tests.conftest import make_days, make_frauds, make_table, make_values, make_visits
from thinned import DropoutClassifier, DropoutRegressor, diagnose
from thinned.report.diagnosis import diagnose_fit

pytestmark = pytest.mark.usefixtures("one_recipe")


def test_a_model_that_flags_no_fraud_is_no_good_fit_and_its_advice_finds_them():
    training, test = make_frauds(), make_frauds(seed=1)
    model = DropoutClassifier(max_iter=10, random_state=0).fit(*training)
    found = diagnose(model, *test)
    assert (found.verdict, found.scores["recall_fraud"]) == ("misses a class", 0) and "'fraud'" in str(found)
    after = diagnose(model.set_params(**found.settings).fit(*training), *test)
    assert after.verdict == diagnose_fit(model, *training, False).verdict == "good fit"
    assert after.scores["recall_fraud"] > 0.6


def test_sample_weights_are_no_underfitting():
    X, y = make_frauds()
    model = DropoutClassifier(max_iter=10, random_state=0).fit(X, y, np.where(y == "fraud", 50, 1))
    assert diagnose_fit(model, X, y, False).verdict == "good fit"
    X, y = make_frauds(seed=1)
    assert diagnose(model, X, y, sample_weight=np.where(y == "fraud", 50, 1)).verdict == "good fit"


def test_later_rows_that_fare_worse_are_named():
    X, y = make_days()
    model = DropoutRegressor(random_state=0).fit(X[:2000], y[:2000])
    for found in (diagnose_fit(model, X[:2000], y[:2000], False), diagnose(model, X[2000:], y[2000:])):
        assert found.verdict == "worse on later rows" and "--time" in str(found)
    assert "For rows later than those in training" in found.to_html()


def test_a_weak_pattern_that_turns_round_is_named_although_the_loss_rises_little():
    X, _ = make_days(6000)
    y = X.price * np.cos(X.index / 800) + 1.5 * np.random.default_rng(1).normal(size=len(X)) > 0
    found = diagnose_fit(DropoutClassifier(random_state=0).fit(X, y), X, y, False)
    assert found.verdict == "worse on later rows" and found.later_scores["log_loss"] < 1.5 * found.scores["log_loss"]


def test_a_split_in_time_does_not_hide_that_things_change():
    X, _ = make_days()
    y = X.stock + X.price * np.cos(X.index / 300)
    assert (
        diagnose_fit(DropoutRegressor(cv=TimeSeriesSplit(3), random_state=0).fit(X, y), X, y, False).verdict
        == "worse on later rows"
    )


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)], ids=["by date", "in time"])
def test_a_date_under_which_nothing_changes_is_no_fault(cv):
    X, y = make_days(drift=0)
    found = diagnose_fit(DropoutRegressor(cv=cv, random_state=0).fit(X, y), X, y, False)
    assert found.verdict == "good fit" and ("was not checked" in str(found)) == bool(cv)


def test_new_patients_that_fare_worse_lead_to_groups():
    found = diagnose(DropoutRegressor(random_state=0).fit(*make_visits()[:2]), *make_visits(seed=1)[:2])
    assert found.verdict == "worse on these rows" and "groups=" in str(found)


def test_a_wide_gap_is_overfitting_even_with_dropout_and_early_stopping():
    random = np.random.default_rng(0)
    X = random.normal(size=(1400, 150))
    y = (X @ random.normal(size=(150, 10))).argmax(axis=1)
    found = diagnose(DropoutClassifier(random_state=0).fit(X[:400], y[:400]), X[400:], y[400:])
    assert found.verdict == "overfitting" and found.settings


def test_a_few_rows_settle_nothing():
    model = DropoutRegressor(random_state=0).fit(*make_values(1000))
    assert diagnose(model, *make_values(20, seed=1)).verdict == "too few rows to tell"


@pytest.mark.parametrize(
    "settings", [{"loss": "gamma"}, {"loss": "poisson"}, {"loss": "quantile", "quantile": 0.9}], ids=str
)
def test_each_loss_is_judged_by_its_own_measure(settings):
    (X, y), (X_test, y_test) = make_values(2000), make_values(1000, seed=1)
    good, poor = (
        DropoutRegressor(**settings, **more, random_state=0).fit(X, np.exp(y / 2))
        for more in ({}, {"hidden_layer_sizes": ()})
    )
    assert [diagnose(model, X_test, np.exp(y_test / 2)).verdict for model in (good, poor)] == [
        "good fit",
        "underfitting",
    ]


def test_the_page_opens_with_the_scores_and_the_columns_that_matter():
    X = make_table(600).drop(columns="churn")
    y = X.pop("spend")
    found = diagnose(DropoutRegressor(random_state=0).fit(X[:400], y[:400]), X[400:], y[400:])
    assert found.importances.index[:2].tolist() == ["city", "age"]
    city = found.effects.plotted[0]
    assert city.values[0] == "oslo" and city.parts[0] - city.parts[1] == pytest.approx(30, abs=4)
    page = found.to_html()
    places = [page.index(title) for title in ("How good", "columns that matter", "The effect of age", "Weight norms")]
    assert places == sorted(places)
