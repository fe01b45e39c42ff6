import pickle

import numpy as np
import pytest
import torch
from torch import nn

import thinned.torch as tt
from tests.conftest import PLAIN, make_classes, make_values, run_python
from tests.engines.test_torch_engine import SMALL_CONVNET, make_images
from tests.oracle import LOSSES, assert_matches_reference, make_examples, make_recipe
from tests.torch.test_skipping import small_net
from thinned import ConvNet, DropoutClassifier, DropoutRegressor, Pretrained, load

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def own_module(shape, n_outputs):
    return nn.Sequential(
        nn.Linear(shape[0], 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, n_outputs)
    )


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("loss", LOSSES)
def test_steps_match_autograd(loss, solver):
    penalties = {"l2": 0.01, "l1": 0.001, "weight_decay": 1.0, "max_norm": 1.2}  # no dropout: a GPU draws other masks
    settings = {"solver": solver, "learning_rate_init": 0.002, "batch_size": 16, "device": "cuda"}
    assert_matches_reference(
        make_recipe(hidden_layer_sizes=(70, 9), **penalties, **settings), make_examples(65, 20, 3, loss)
    )


def test_a_fit_agrees_with_the_cpu():
    X, y = make_classes()
    first, second = (DropoutClassifier(**PLAIN, solver="sgd", device=device).fit(X, y) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("noise", ["bernoulli", "gaussian"])
def test_dropout_repeats_with_its_seed_and_gives_intervals_that_cover(noise):
    settings = {"dropout": 0.2, "noise": noise, "n_networks": 3, "max_iter": 10, "device": "cuda", "random_state": 0}
    first, second = (DropoutRegressor((64,), **settings).fit(*make_values(2000)) for _ in range(2))
    X, y = make_values(3000, seed=1)
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    lower, upper = first.predict_interval(X).T
    assert first.score(X, y) > 0.8 and np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("network", "make"), [(SMALL_CONVNET, make_images), (own_module, make_classes)])
def test_a_model_learns_and_then_predicts_where_there_is_no_gpu(network, make, tmp_path):
    X, y = make()
    model = DropoutClassifier(network=network, max_iter=25, device="cuda", random_state=0).fit(X, y)
    assert model.score(X, y) > 0.8 and model.predict_samples(X, 3).std(axis=0).max() > 0
    (tmp_path / "pickled").write_bytes(pickle.dumps((model, X, model.predict_proba(X))))
    code = """
        import pickle, sys, numpy, torch
        model, X, expected = pickle.load(open(sys.argv[1], "rb"))
        assert not torch.cuda.is_available()
        numpy.testing.assert_allclose(model.predict_proba(X), expected, atol=0.01)
    """
    run_python(code, tmp_path / "pickled", CUDA_VISIBLE_DEVICES="")


def test_a_saved_optimiser_goes_on_as_if_unbroken(tmp_path):
    X, y = make_classes()
    model = DropoutClassifier((32,), dropout=0.3, device="cuda", random_state=0).partial_fit(X, y)
    model.save(tmp_path / "model")
    resumed = load(tmp_path / "model").partial_fit(X, y)
    np.testing.assert_array_equal(resumed.predict_proba(X), model.partial_fit(X, y).predict_proba(X))


def test_batch_normalisation_and_augmentation_learn():
    X, y = make_images()
    network = ConvNet((8, 8), dense=(), batch_norm=True)
    model = DropoutClassifier(network=network, augment="shift", max_iter=25, device="cuda", random_state=0)
    assert model.fit(X, y).score(X, y) > 0.8


def test_an_accelerated_model_is_pytorchs_own():
    plain, x = small_net().cuda(), torch.randn(64, 3, 8, 8, device="cuda")
    assert torch.equal(tt.accelerate(small_net()).cuda()(x), plain(x))


@pytest.mark.parametrize("frozen", [True, False])
def test_a_pretrained_net_learns_and_keeps_its_weights_on_the_cpu(frozen, tmp_path):
    pytest.importorskip("transformers")
    from tests.engines.test_pretrained import X, save_model, y

    save_model(tmp_path)
    model = DropoutClassifier(network=Pretrained(tmp_path, frozen), max_iter=30, device="cuda", random_state=0)
    assert model.fit(X, y).score(X, y) > 0.8 and all(each.is_cpu for each in model.to_torch().parameters())
