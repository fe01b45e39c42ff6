import numpy as np
import pytest

from tests.conftest import PLAIN, assert_same_weights, make_classes
from tests.engines.test_torch_engine import SMALL_CONVNET, make_images, with_batch_norm
from thinned import DropoutClassifier
from thinned.training import Run, checkpoint

X, y = make_classes()


def interrupt(monkeypatch, after, error=KeyboardInterrupt):
    """Raise once that many slices of training are done. Every epoch is checkpointed."""
    advance, calls = Run.advance, []

    def counted(run, n_threads):
        calls.append(run)
        if len(calls) == after:
            raise error
        advance(run, n_threads)

    monkeypatch.setattr(checkpoint, "_SECONDS", 0)
    monkeypatch.setattr("thinned.training.run._SLICE_SECONDS", 60)  # or a busy machine would cut shorter slices
    monkeypatch.setattr(Run, "advance", counted)
    return calls


@pytest.mark.parametrize(
    ("settings", "data", "after"),
    [
        (PLAIN | {"dropout": 0.3, "max_norm": 1.0, "scaling": "classic"}, (X, y), 6),
        ({"max_iter": 6, "random_state": 0}, (X, y), 7),
        ({"max_iter": 6, "random_state": 0}, (X, y), 30),
        (PLAIN | {"dropout": 0.3, "engine": "torch", "solver": "sgd", "n_networks": 2}, (X, y), 16),
        ({"network": SMALL_CONVNET, "max_iter": 4, "random_state": 0}, make_images(), 5),
        ({"network": with_batch_norm, "max_iter": 6, "random_state": 0}, (X, y), 6),
    ],
)
def test_a_resumed_fit_ends_as_an_unbroken_one(in_tmp, monkeypatch, settings, data, after):
    unbroken = DropoutClassifier(**settings).fit(*data)
    calls = interrupt(monkeypatch, after)
    with pytest.raises(KeyboardInterrupt):
        DropoutClassifier(**settings, checkpoint="c").fit(*data)
    assert checkpoint.read_container("c", "checkpoint")[0]["runs"]
    resumed = DropoutClassifier(**settings, checkpoint="c").fit(*data)
    assert_same_weights(resumed, unbroken)
    assert resumed.history_.equals(unbroken.history_)
    done = len(calls)
    assert_same_weights(DropoutClassifier(**settings, checkpoint="c").fit(*data), unbroken)
    assert len(calls) == done


def test_an_unseeded_fit_resumes_with_the_seed_that_it_drew(in_tmp):
    assert_same_weights(*(DropoutClassifier(max_iter=2, checkpoint="c").fit(X, y) for _ in range(2)))


@pytest.mark.parametrize(
    ("change", "data", "difference"),
    [
        ({"l2": 0.1}, (X, y), "l2=0.0, now 0.1"),
        ({"random_state": 1}, (X, y), "random_state=0, now 1"),
        ({}, (X + 1, y), "other X"),
        ({}, (X, y[::-1]), "other y"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused_with_the_difference(in_tmp, change, data, difference):
    DropoutClassifier(**PLAIN, checkpoint="c").fit(X, y)
    with pytest.raises(ValueError, match=f"checkpoint c is from a fit with {difference}"):
        DropoutClassifier(**PLAIN | change, checkpoint="c").fit(*data)


def test_another_kind_of_file_is_not_overwritten(in_tmp):
    DropoutClassifier(**PLAIN).fit(X, y).save("m")
    with pytest.raises(ValueError, match="m is a thinned model, not a checkpoint"):
        DropoutClassifier(**PLAIN, checkpoint="m").fit(X, y)


@pytest.mark.parametrize("settings", [PLAIN, {"random_state": 0}])
def test_after_ctrl_c_the_best_weights_so_far_predict(monkeypatch, settings):
    interrupt(monkeypatch, 9)
    model = DropoutClassifier(**settings)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.score(X, y) > 0.7


def test_an_error_in_any_worker_ends_the_fit(monkeypatch):
    interrupt(monkeypatch, 9, ZeroDivisionError)
    with pytest.raises(ZeroDivisionError):
        DropoutClassifier(n_networks=4, n_jobs=2).fit(X, np.array(y))
