import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import optuna
import psutil
import pytest
from sklearn.base import clone

from tests.conftest import assert_same_weights, make_classes, run_python
from thinned import DropoutClassifier, tune
from thinned.tuning import search

X, y = make_classes(400)


@pytest.fixture
def stop_after(monkeypatch):
    """Trials, not seconds, end the search, so that a slow machine changes nothing."""

    def limit(count):
        def is_late(self):
            return sum(trial.state.is_finished() for trial in self._study.get_trials(deepcopy=False)) >= count

        monkeypatch.setattr(search._Search, "_is_late", is_late)
        monkeypatch.setattr(search._Search, "_watch_clock", lambda self, run: None)

    return limit


def test_the_search_improves_on_a_poor_start_and_returns_the_model_of_its_settings(stop_after):
    stop_after(25)
    model = DropoutClassifier(
        hidden_layer_sizes=(16,), max_iter=2, n_networks=3, input_dropout=0.0, n_jobs=1, random_state=0
    )
    result = tune(model, X, y)
    assert result.best_score_ < 0.9 * result.default_score_
    assert result.trials_.loss[0] == result.default_score_
    assert set(result.trials_.state) == {"complete", "pruned"}
    assert result.trials_.loss.isna().equals(result.trials_.state == "pruned")
    assert not {"max_iter", "input_dropout", "hidden_layer_sizes"} & set(result.best_params_)
    assert not hasattr(model, "networks_")
    assert_same_weights(result.best_estimator_, clone(model).set_params(**result.best_params_).fit(X, y))
    assert result.best_estimator_.predict_set(X).shape == (400, 3)


def test_a_budget_too_short_for_the_defaults_still_gives_a_model():
    with pytest.warns(UserWarning, match="budget ran out"):
        result = tune(DropoutClassifier(), X, y, budget=1e-6)
    assert np.isfinite(result.best_estimator_.predict_proba(X)).all()


@pytest.mark.parametrize("storage", ["{}/journal", "sqlite:///{}/study.db"])
def test_two_processes_share_a_study_and_a_third_resumes_it(tmp_path, storage, stop_after):
    code = """
        import sys, thinned
        from tests.conftest import make_classes
        from thinned.tuning import search
        tried, try_one = [], search._Search._try
        search._Search._try = lambda self, *rest: (try_one(self, *rest), tried.append(1))
        search._Search._is_late = lambda self: len(tried) >= 6
        search._Search._watch_clock = lambda self, run: None
        thinned.tune(thinned.DropoutClassifier((16,), max_iter=2, n_jobs=1), *make_classes(400), storage=sys.argv[1])
    """
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_python, [code] * 2, [storage.format(tmp_path)] * 2))
    stop_after(13)
    result = tune(DropoutClassifier((16,), max_iter=2, n_jobs=1), X, y, storage=storage.format(tmp_path))
    assert len(result.trials_) == 13
    assert result.best_score_ == pytest.approx(result.trials_.loss.min()) and result.best_score_ < result.default_score_


def test_a_search_resumes_with_an_equal_generator_and_after_a_write_was_cut_short(tmp_path, stop_after):
    models = [DropoutClassifier((16,), max_iter=2, n_jobs=1, random_state=np.random.RandomState(0)) for _ in range(2)]
    stop_after(2)
    before = tune(models[0], X, y, storage=tmp_path / "journal").trials_
    with (tmp_path / "journal").open("a") as file:
        file.write('{"op_code":5,"wor')
    stop_after(3)
    after = tune(models[1], X, y, storage=tmp_path / "journal").trials_
    assert after.seconds[:2].tolist() == before.seconds[:2].tolist()


def test_other_validation_labels_make_another_study(tmp_path, stop_after):
    model, scores = DropoutClassifier((16,), max_iter=2, n_jobs=1, random_state=0), set()
    stop_after(1)
    for y_val in (y[:50], y[50:100]):
        scores.add(tune(model, X, y, X_val=X[:50], y_val=y_val, storage=tmp_path / "journal").default_score_)
    assert len(scores) == 2


def test_a_search_closes_its_database_and_restores_optunas_logging(tmp_path, stop_after, capfd):
    stop_after(2)
    verbosity = optuna.logging.get_verbosity()
    tune(DropoutClassifier((16,), max_iter=2, n_jobs=1), X, y, storage=f"sqlite:///{tmp_path}/study.db")
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]
    assert (optuna.logging.get_verbosity(), capfd.readouterr().err) == (verbosity, "")


def test_a_trial_that_another_worker_has_finished_is_left_to_it(stop_after, monkeypatch):
    try_one = search._Search._try

    def beaten_to_it(self, trial, *rest):
        if trial.number == 1:
            self._study.tell(trial.number, state=search.TrialState.PRUNED)
        try_one(self, trial, *rest)

    stop_after(4)
    monkeypatch.setattr(search._Search, "_try", beaten_to_it)
    trials = tune(DropoutClassifier((16,), max_iter=2, n_jobs=1), X, y).trials_
    assert (len(trials), trials.state[1]) == (4, "pruned")


def test_another_kind_of_file_is_not_taken_as_storage(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="holds no search"):
        tune(DropoutClassifier(), X, y, storage=tmp_path / "data.csv")


def test_the_best_trials_are_blended_and_the_blend_can_go_on(stop_after):
    stop_after(12)
    result = tune(DropoutClassifier(max_iter=2, n_jobs=1, random_state=0), X, y, budget=10_000)
    model, defaults = result.best_estimator_, DropoutClassifier(max_iter=2, random_state=0).fit(X, y)
    assert result.best_score_ < result.default_score_ and len(model.blend_) > 1
    assert set(model.blend_.weight_decay) - set(defaults.blend_.weight_decay)
    assert result.best_params_["hidden_layer_sizes"] == model.recipe_.hidden_layer_sizes
    sizes = set(model.blend_.hidden_layer_sizes)
    with pytest.warns(UserWarning, match="has no effect"):
        assert set(model.set_params(early_stopping="auto").partial_fit(X, y).blend_.hidden_layer_sizes) == sizes


def test_with_a_given_number_of_networks_the_best_settings_give_the_same_model(stop_after):
    stop_after(4)
    model = DropoutClassifier(max_iter=2, n_networks=3, random_state=0)
    result = tune(model, X, y, budget=10_000)
    assert_same_weights(result.best_estimator_, clone(model).set_params(**result.best_params_).fit(X, y))


def test_a_search_goes_on_without_a_database_that_stays_locked(tmp_path, monkeypatch):
    tried, try_one = [], search._Search._try

    def try_then_lock(self, *rest):
        try_one(self, *rest)
        tried.append(1)
        if len(tried) == 25:  # by now the sampler has left its random start
            other.execute("BEGIN EXCLUSIVE")

    monkeypatch.setattr(search._Search, "_try", try_then_lock)
    monkeypatch.setattr(search._Search, "_is_late", lambda self: len(tried) >= 28)
    monkeypatch.setattr(search._Search, "_watch_clock", lambda self, run: None)
    model, path = DropoutClassifier((16,), max_iter=2, n_jobs=1, random_state=0), tmp_path / "study.db"
    with closing(sqlite3.connect(path, check_same_thread=False)) as other, pytest.warns(UserWarning, match="is locked"):
        result = tune(model, X, y, storage=f"sqlite:///{path}?timeout=0.05")
    assert result.trials_.trial.tolist() == list(range(28))
    assert result.best_score_ < result.default_score_
    assert_same_weights(result.best_estimator_, clone(model).set_params(**result.best_params_).fit(X, y))
