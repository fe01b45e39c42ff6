"""Fits and searches on a real Dask cluster of two worker processes."""

import os
import signal
import threading
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from sklearn.model_selection import cross_val_score

from tests.conftest import PLAIN, make_classes, make_days, make_table
from thinned import DivergenceError, DropoutClassifier, DropoutRegressor, tune
from thinned.training import remote

# Dask leaves sockets for the garbage collector when a worker dies.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


class Diary(WorkerPlugin):
    """What a worker has been given, and has run."""

    name = "diary"

    def setup(self, worker):
        worker.received, worker.ran, self.worker = [], [], worker

    def transition(self, key, start, finish, **_):
        if finish == "memory":
            (self.worker.ran if start == "executing" else self.worker.received).append(key.split("-")[0])


@pytest.fixture(scope="module")
def two_workers():
    with (
        LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(two_workers):
    two_workers.wait_for_workers(2)
    two_workers.register_plugin(Diary())
    return two_workers


def diaries(client, kind):
    return list(client.run(lambda dask_worker: getattr(dask_worker, kind)).values())


def fitted_on_cluster(model, X, y, **config):
    with joblib.parallel_config(backend="dask", **config):
        return model.fit(X, y)


def test_a_blend_has_the_bits_of_one_machine_and_each_worker_gets_the_data_once(client, monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_SECONDS", 0.0)  # a leg for each epoch
    table = make_table(400)
    X, y = table[["age", "city", "visits"]], table.spend
    model = DropoutRegressor(max_iter=3, n_jobs=-1, random_state=0)
    expected, history = model.fit(X, y).predict_interval(X), model.history_
    np.testing.assert_array_equal(fitted_on_cluster(model, X, y).predict_interval(X), expected)
    assert model.history_.equals(history)
    assert all(len(ran) > 10 for ran in diaries(client, "ran"))
    assert diaries(client, "received") == [["Examples"]] * 2


def test_the_runs_that_follow_a_table_with_dates_go_there_too(client):
    X, y = make_days(600)
    model = DropoutRegressor((8,), n_networks=2, max_iter=3, random_state=0)
    expected = model.fit(X, y).predict_interval(X)
    np.testing.assert_array_equal(fitted_on_cluster(model, X, y).predict_interval(X), expected)
    assert sum(map(len, diaries(client, "ran"))) >= 4


@pytest.mark.parametrize(("settings", "config"), [({"n_jobs": 1}, {}), ({}, {"n_jobs": 1})])
def test_one_job_stays_on_this_machine(client, settings, config):
    fitted_on_cluster(DropoutClassifier(**PLAIN, **settings), *make_classes(), **config)
    assert diaries(client, "ran") == [[], []]


def test_a_fit_within_a_task_does_not_wait_for_the_busy_workers(client):
    model = DropoutClassifier(**PLAIN, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        scores = cross_val_score(model, *make_classes(), cv=2, n_jobs=-1)
    np.testing.assert_array_equal(scores, cross_val_score(model, *make_classes(), cv=2))


def test_a_search_trains_its_trials_there(client):
    X, y = make_classes()
    model = DropoutClassifier((8,), max_iter=3, n_networks=2, random_state=0)
    with joblib.parallel_config(backend="dask"):
        search = tune(model, X, y, budget=3)
    assert (search.trials_.state == "complete").sum() > 2 and search.best_score_ <= search.default_score_
    assert sum(map(len, diaries(client, "ran"))) > len(search.trials_)
    assert all(len(received) <= 2 for received in diaries(client, "received"))  # a trial may encode without knots


def test_a_search_whose_budget_ends_before_any_answer_still_gives_a_model(client):
    X, y = make_classes()
    with joblib.parallel_config(backend="dask"), pytest.warns(UserWarning, match="budget ran out"):
        search = tune(DropoutClassifier((8,), max_iter=1), X, y, budget=1e-6)
    assert np.isfinite(search.best_estimator_.predict_proba(X)).all()
    while any(client.processing().values()) or any(each.name == "thinned" for each in threading.enumerate()):
        time.sleep(0.01)  # the tasks that it left behind must not count for the next test


def test_an_error_of_training_keeps_its_kind_and_is_not_tried_again(client):
    with pytest.raises(DivergenceError, match="Lower learning_rate_init"):
        fitted_on_cluster(DropoutRegressor(**PLAIN | {"learning_rate_init": 1e6}, solver="sgd"), *make_classes())
    assert sum(map(len, diaries(client, "ran"))) == 1


def test_a_checkpoint_from_the_cluster_resumes_on_one_machine(client, monkeypatch, tmp_path):
    X, y = make_classes()
    expected = DropoutClassifier(**PLAIN | {"dropout": 0.3}).fit(X, y).predict_proba(X)
    model, legs, leg = DropoutClassifier(**PLAIN | {"dropout": 0.3}, checkpoint=tmp_path / "state"), [], remote.partial

    def interrupting(*arguments):
        legs.append(arguments)
        if len(legs) == 4:
            raise KeyboardInterrupt
        return leg(*arguments)

    monkeypatch.setattr(remote, "_FIRST_SECONDS", 0.0)
    monkeypatch.setattr("thinned.training.checkpoint._SECONDS", 0.0)
    monkeypatch.setattr(remote, "partial", interrupting)
    with pytest.raises(KeyboardInterrupt):
        fitted_on_cluster(model, X, y)
    assert len(model.history_) == 3 and model.score(X, y) > 0.6
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)


def test_a_killed_worker_changes_no_bit(client, monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_SECONDS", 0.0)
    X, y = make_classes()
    model = DropoutClassifier(**PLAIN | {"dropout": 0.3, "max_iter": 30}, n_networks=2)
    expected, before = model.fit(X, y).predict_proba(X), client.run(os.getpid)

    def kill_one_at_work():
        while min(map(len, diaries(client, "ran"))) < 3:
            time.sleep(0.01)
        os.kill(min(before.values()), signal.SIGKILL)

    (killer := threading.Thread(target=kill_one_at_work)).start()
    found = fitted_on_cluster(model, X, y).predict_proba(X)
    assert not killer.is_alive() and min(before.values()) not in client.run(os.getpid).values()
    np.testing.assert_array_equal(found, expected)
