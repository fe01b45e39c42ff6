import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit, cross_validate

from tests.conftest import assert_same_weights, coverage_of, make_classes, make_days, make_values, make_visits
from thinned import DropoutClassifier, DropoutRegressor, load, tune
from thinned.report import validation_scores
from thinned.training import Run
from thinned.training.dates import splits_in_time

pytestmark = pytest.mark.usefixtures("one_recipe")


def folds_of(model):
    held_out = model.model_.held_out[0]
    return [held_out.rows[held_out.members == member] for member in model.model_.members(0)]


def test_with_groups_the_scores_and_intervals_are_those_of_new_groups():
    X, y, patients = make_visits()
    X_new, y_new, _ = make_visits(400, seed=1)
    flattered = DropoutRegressor(random_state=0).fit(X, y)
    assert coverage_of(flattered, X_new, y_new).mean() < 0.5
    model = DropoutRegressor(random_state=0).fit(X, y, groups=[f"p{number}" for number in patients])
    true = root_mean_squared_error(y_new, model.predict(X_new))
    assert validation_scores(model)["new groups"]["rmse"] == pytest.approx(true, rel=0.2)
    assert 0.85 < coverage_of(model, X_new, y_new).mean() < 0.98


@pytest.mark.parametrize("seed", range(8))
def test_no_group_is_split_whatever_the_settings(seed):
    random, (X, y) = np.random.default_rng(seed), make_classes(200, seed=seed)
    groups, weights = random.integers([3, 40][seed % 2], size=200), random.random(200) > 0.1
    settings = [{}, {"n_networks": 1}, {"cv": 3}, {"cv": GroupKFold(3), "n_networks": 2}][seed // 2]
    model = DropoutClassifier(max_iter=1, **settings).fit(X, y, weights, groups=groups)
    for held_out in folds_of(model):
        assert weights[held_out].all() and len(held_out) == weights[np.isin(groups, groups[held_out])].sum() < 150


def test_a_splitter_decides_what_each_network_holds_out():
    X, y = make_values(120)
    splitter = KFold(4, shuffle=True, random_state=3)
    model = DropoutRegressor(max_iter=2, cv=splitter, random_state=0).fit(X, y)
    assert [rows.tolist() for rows in folds_of(model)] == [rows.tolist() for _, rows in splitter.split(X)]
    assert_same_weights(model, DropoutRegressor(max_iter=2, cv=list(splitter.split(X)), random_state=0).fit(X, y))


def test_rows_that_are_held_out_teach_nothing():
    X, y = make_values(120)
    is_held_out = np.arange(120) % 4 == 0
    settings = {"cv": PredefinedSplit(is_held_out - 1), "early_stopping": False, "preprocess": None, "random_state": 0}
    assert_same_weights(*(DropoutRegressor(max_iter=2, **settings).fit(X, y + shift * is_held_out) for shift in (0, 5)))


@pytest.mark.filterwarnings("ignore:.*outside its range")
def test_groups_are_routed_to_the_fit():
    X, y, patients = make_visits(12)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            DropoutRegressor(max_iter=1), X, y, cv=GroupKFold(2), params={"groups": patients}, return_estimator=True
        )
    assert [list(validation_scores(model)) for model in found["estimator"]] == [["new groups"]] * 2


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"cv": KFold(3)}, {"groups": np.arange(60) % 5}, "one group on both sides"),
        ({}, {"groups": [1] * 60}, "only one group"),
        ({}, {"groups": [1, 2]}, r"groups has shape \(2,\)"),
        ({}, {"groups": ["a", None] * 30}, "gap in row 1"),
        ({"cv": 3}, {"X_val": np.zeros((2, 3)), "y_val": [0, 1]}, "cv is not allowed with X_val"),
        ({"cv": [([0, 1], [1, 2])]}, {}, "also trains on"),
        ({"cv": [([0, 1], [60])]}, {}, "rows that X does not have"),
        ({"cv": [([0, 1], [])]}, {}, "none to hold out"),
        ({"cv": iter(())}, {}, "gave no splits"),
        ({"cv": "time"}, {}, "cv='time' is not allowed"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_split_that_cannot_be_obeyed_is_refused(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        DropoutRegressor(**settings).fit(*make_values(60), **arguments)


def test_a_split_that_cannot_act_gets_a_warning():
    X, y = make_values(60)
    with pytest.warns(UserWarning, match="groups has no effect"):
        DropoutRegressor(max_iter=1, early_stopping=False).fit(X, y, groups=np.arange(60) % 5)
    with pytest.warns(UserWarning, match="validation_fraction=0.3 has no effect"):
        DropoutRegressor(max_iter=1, cv=3, validation_fraction=0.3).fit(X, y)
    with pytest.warns(UserWarning, match="cv=.* has no effect"):
        DropoutRegressor(cv=KFold()).partial_fit(X, y)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_after_splits_in_time_the_nets_learn_from_the_latest_rows(is_shuffled):
    X, y = make_days(1500, drift=0)
    X["shop"] = np.where(X.index >= 1350, "new", "old")  # only the last fold has it
    y, cv = y + 5 * (X.shop == "new"), list(TimeSeriesSplit(4).split(X))
    order = np.random.default_rng(0).permutation(1500) if is_shuffled else np.arange(1500)
    cv = [tuple(np.argsort(order)[rows] for rows in split) for split in cv]
    model = DropoutRegressor(cv=cv, random_state=0).fit(X.iloc[order], y.iloc[order])
    assert root_mean_squared_error(y[1350:], model.predict(X[1350:])) < 0.6
    assert list(validation_scores(model)) == ["later rows"] and validation_scores(model)["later rows"]["rmse"] > 1


def test_rows_after_the_training_dates_get_the_error_bars_of_later_rows(tmp_path):
    X, y = make_days()
    is_past, is_spare = X.index < 2000, X.index % 5 == 0
    model = DropoutRegressor(random_state=0).fit(X[is_past & ~is_spare], y[is_past & ~is_spare])
    similar, later = (validation_scores(model)[kind]["rmse"] for kind in ("similar rows", "later rows"))
    assert later > 1.3 * similar and later == pytest.approx(
        root_mean_squared_error(y[2000:], model.predict(X[2000:])), rel=0.4
    )
    model.save(tmp_path / "model")
    covered = coverage_of(load(tmp_path / "model"), X, y)
    assert covered[is_past & is_spare].mean() == pytest.approx(0.9, abs=0.05) and covered[2000:].mean() > 0.82
    widths = np.ptp(model.predict_interval(X), axis=1)
    assert widths[2000:].mean() > 1.4 * widths[:2000].mean()
    assert model.calibrate(X[is_past & is_spare], y[is_past & is_spare]).model_.later
    assert not model.calibrate(X[2000:], y[2000:]).model_.later


def test_the_latest_date_column_orders_the_rows_and_a_stray_year_does_not_end_them():
    X, y = make_days(600)
    X.insert(0, "born", X.day.sample(frac=1, random_state=0).to_numpy() - pd.Timedelta(days=9000))
    X.loc[3, "day"], X.loc[4, "day"] = pd.Timestamp("2099-12-31"), pd.NaT
    model = DropoutRegressor(max_iter=2).fit(X[:500], y[:500])
    are_later = model.model_.later.are_later(model.encoder_.transform(X))
    assert np.flatnonzero(are_later).tolist() == [3, *range(500, 600)]


@pytest.mark.parametrize("seed", range(10))
def test_a_stretch_of_time_comes_after_all_its_training_rows(seed):
    random = np.random.default_rng(seed)
    times = random.integers(2 + 3**seed, size=200)
    splits = splits_in_time(times, 1 + seed % 5)
    assert 1 <= len(splits) <= 1 + seed % 5 and times[splits[0].held_out].max() == times.max()
    for training, held_out in splits:
        assert training.tolist() == np.flatnonzero(times < times[held_out].min()).tolist() != []


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(2)], ids=["by date", "in time"])
@pytest.mark.parametrize("n_epochs", [3, 17, 20])
def test_the_runs_that_follow_the_first_resume_from_a_checkpoint(cv, n_epochs, tmp_path, monkeypatch):
    X, y = make_days(400)
    settings = {"hidden_layer_sizes": (8,), "n_networks": 2, "max_iter": 8, "cv": cv, "n_jobs": 1, "random_state": 0}
    unbroken, advance, calls = DropoutRegressor(**settings).fit(X, y), Run._end_epoch, []

    def interrupt(run, *arguments):
        advance(run, *arguments)
        calls.append(run)
        if len(calls) == n_epochs:
            raise KeyboardInterrupt

    monkeypatch.setattr(Run, "_end_epoch", interrupt)
    model = DropoutRegressor(checkpoint=tmp_path / "state", **settings)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert np.isfinite(model.predict(X[:4])).all()
    np.testing.assert_array_equal(
        model.fit(X, y).predict_interval(make_days(500)[0]), unbroken.predict_interval(make_days(500)[0])
    )


@pytest.mark.parametrize("n_networks", [1, 5])
def test_held_out_rows_stay_held_out_when_training_goes_on(n_networks, tmp_path):
    X, y = make_values(620)
    model = DropoutRegressor((16,), n_networks=n_networks, max_iter=2).fit(X[:600], y[:600])
    before = folds_of(model)
    model.set_params(warm_start=True).fit(X[:610], y[:610]).save(tmp_path / "model")
    order = np.random.default_rng(0).permutation(620)
    after = [order[rows] for rows in folds_of(load(tmp_path / "model").fit(X[order], y[order]))]
    assert [sorted(rows[rows < 600]) for rows in after] == [rows.tolist() for rows in before]
    assert n_networks == 1 or sorted(np.concatenate(after)) == list(range(620))


def test_going_on_from_a_fit_that_trained_on_every_row_gets_a_warning():
    X, y = make_values()
    model = DropoutRegressor((8,), max_iter=1, early_stopping=False, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="may have trained on rows that are now held out"):
        model.set_params(early_stopping=True).fit(X, y)


def test_a_search_scores_the_held_out_groups_with_a_scorer():
    X, y, patients = make_visits(20)
    seen = []

    def scorer(estimator, X, y):
        seen.append(np.bincount(patients[X.index]))
        return estimator.score(X, y)

    search = tune(
        DropoutRegressor((8,), n_networks=2, max_iter=2, random_state=0), X, y, 2, groups=patients, scoring=scorer
    )
    assert len(seen) > 4 and all(set(counts) == {0, 20} for counts in seen)
    assert search.default_score_ <= search.best_score_ <= search.trials_.score.max() < 1
    assert list(validation_scores(search.best_estimator_)) == ["new groups"]


def test_a_search_in_time_takes_a_scorer_by_name():
    X, y = make_days(600)
    search = tune(
        DropoutClassifier((8,), max_iter=5, cv=TimeSeriesSplit(2), random_state=0), X, y > 0, 2, scoring="roc_auc"
    )
    assert 0.7 < search.best_score_ <= 1 and search.best_estimator_.score(X, y > 0) > 0.7
    with pytest.raises(ValueError, match="not a valid scoring"):
        tune(DropoutClassifier(), X, y > 0, scoring="best")
