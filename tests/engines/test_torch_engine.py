import contextlib
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
from torch import nn

from tests.conftest import PLAIN, ROOT, assert_same_weights, make_classes, make_table
from thinned import ConvNet, DropoutClassifier, load
from thinned.engines.pytorch import ModuleNet
from thinned.engines.pytorch.devices import own_global_state, reseed

SMALL_CONVNET = ConvNet(channels=(8, 8), kernel=(3, 2), pooling=(3, 2), dense=(16,))
X, y = make_classes()


def make_images(n_rows=200):
    """A bright bar in the channel of the class."""
    random = np.random.default_rng(0)
    images, labels = random.integers(100, size=(n_rows, 3, 9, 11), dtype=np.uint8), random.integers(3, size=n_rows)
    images[np.arange(n_rows), labels, random.integers(9, size=n_rows)] = 255
    return images, labels


def with_batch_norm(input_shape, n_outputs):
    return nn.Sequential(
        nn.Linear(*input_shape, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, n_outputs)
    )


def test_both_engines_train_the_same_model():
    settings = PLAIN | {"dropout": 0.4, "input_dropout": 0.1, "solver": "sgd", "max_norm": 1.5, "early_stopping": True}
    first, second = (DropoutClassifier(**settings, engine=engine).fit(X, y) for engine in ("sparse", "torch"))
    assert (first.engine_, second.engine_) == ("sparse", "torch")
    np.testing.assert_allclose(first.predict_samples(X, 3), second.predict_samples(X, 3), atol=1e-5)
    np.testing.assert_allclose(first.history_, second.history_, atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"activation": "maxout"}, {"scaling": "classic", "max_norm": 2}, {"noise": "gaussian"}]
)
def test_a_convnet_learns_samples_and_loads(in_tmp, settings):
    images, labels = make_images()
    model = DropoutClassifier(
        network=SMALL_CONVNET, dropout=[0, 0.1, 0.2], max_iter=25, random_state=0, **settings
    ).fit(images, labels)
    assert (model.engine_, model.score(images, labels) > 0.9) == ("torch", True)
    model.save("m.thinned")
    samples = load("m.thinned").predict_samples(images, 3)
    np.testing.assert_allclose(samples[:, 7:9], model.predict_samples(images[7:9], 3), atol=1e-5)
    assert samples.std(axis=0).mean() > 1e-3


def test_your_own_module_trains_and_needs_its_code_to_load(in_tmp):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    settings = {
        "network": with_batch_norm,
        "batch_size": 299,
        "max_iter": 60,
        "learning_rate_init": 0.03,
        "early_stopping": False,
    }
    model = DropoutClassifier(**settings, dropout=0.1, max_norm=0.5, n_jobs=1, random_state=0).fit(
        X, y
    )  # a last batch of one
    assert model.score(X, y) > 0.8
    assert model.networks_[0].module[3].p == 0.1
    assert np.linalg.norm(model.networks_[0].weights[0], axis=0).max() <= 0.5 + 1e-6
    model.save("m.thinned")
    samples = load("m.thinned", network=with_batch_norm).predict_samples(X, 4)
    np.testing.assert_allclose(samples[:, 5:6], model.predict_samples(X[5:6], 4), atol=1e-6)
    assert samples.std(axis=0).mean() > 1e-3
    assert (torch.equal(state, torch.get_rng_state()), torch.get_num_threads()) == (True, threads)
    with pytest.raises(ValueError, match="network="):
        load("m.thinned")
    with pytest.raises(ValueError, match="do not fit"):
        load("m.thinned", network=lambda shape, n: nn.Sequential(nn.Dropout(), nn.Linear(*shape, n)))


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"network": ConvNet()}, X, "rows, channels, height, width"),
        ({"network": ConvNet()}, np.zeros((300, 8, 8, 3)), "channels last"),
        ({}, np.zeros((300, 3, 8, 8)), r"network=ConvNet\(\)"),
        ({"network": lambda shape, n: nn.Linear(*shape, 9)}, X, r"shape \(rows, 3\)"),
        ({"device": "cuda:99"}, X, "device='cuda:99' is not available"),
    ],
)
def test_a_mismatch_says_what_is_needed(settings, data, message):
    with pytest.raises(ValueError, match=message):
        DropoutClassifier(**settings).fit(data, y)


@contextlib.contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("mode", "network"),
    [
        (torch.inference_mode, SMALL_CONVNET),
        (torch.inference_mode, with_batch_norm),
        (lambda: torch.autocast("cpu"), SMALL_CONVNET),
        (lambda: torch.autocast("cpu"), with_batch_norm),
        (float64_by_default, SMALL_CONVNET),
    ],
)
def test_the_callers_modes_change_no_result(mode, network):
    data, labels = make_images(60) if network is SMALL_CONVNET else (X, y)

    def run():
        model = DropoutClassifier(network=network, batch_size=20, random_state=0)
        return model.partial_fit(data, labels, classes=[0, 1, 2]).partial_fit(data, labels).predict_proba(data)

    with mode():
        found = run()
    np.testing.assert_array_equal(found, run())


def test_a_module_starts_from_its_seed_whatever_the_default_device():
    recipe = DropoutClassifier(network=with_batch_norm, max_iter=1).fit(X, y).networks_[0].recipe
    with torch.device("meta"):
        net = ModuleNet.new(recipe, (6,), 3, seed=0)
    np.testing.assert_equal(net.arrays(), ModuleNet.new(recipe, (6,), 3, seed=0).arrays())


def test_a_module_that_works_in_place_leaves_the_data_alone_and_takes_any_strides():
    def network(shape, n_outputs):
        return nn.Sequential(nn.ReLU(inplace=True), nn.Linear(*shape, n_outputs))

    data = X.astype(np.float32)
    model = DropoutClassifier(network=network, preprocess=None, max_iter=1).fit(data, y)
    np.testing.assert_allclose(model.predict_proba(data[:1][::-1]), model.predict_proba(data)[:1], atol=1e-6)
    np.testing.assert_array_equal(data, X.astype(np.float32))


def test_max_norm_spares_a_module_that_is_its_own_output_layer():
    model = DropoutClassifier(network=lambda shape, n: nn.Linear(*shape, n), max_norm=0.01, max_iter=1).fit(X, y)
    assert np.linalg.norm(model.networks_[0].weights[0], axis=0).min() > 0.02


class Branches(nn.Module):
    """The second branch joins after a step, and the third never does."""

    def __init__(self, shape, n_outputs):
        super().__init__()
        self.branches, self.steps = nn.ModuleList(nn.Linear(*shape, n_outputs) for _ in range(3)), 0
        for branch in self.branches:
            nn.init.ones_(branch.weight)

    def forward(self, x):
        self.steps += self.training
        return sum(branch(x) for branch in self.branches[: 1 + (self.steps > 1)])


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_a_weight_moves_only_once_it_has_a_gradient(solver):
    model = DropoutClassifier(network=Branches, solver=solver, weight_decay=0.1, batch_size=32, max_iter=2).fit(X, y)
    assert [(weights == 1).all() for weights in model.networks_[0].weights] == [False, False, True]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_seeding_reaches_the_named_gpu_and_no_other():
    device, before = torch.device("cuda:1"), torch.cuda.get_rng_state(0)
    with own_global_state(device, 1):
        reseed(device, 7)
        assert torch.cuda.default_generators[1].initial_seed() == 7
    assert torch.equal(torch.cuda.get_rng_state(0), before)


def torchrun(*arguments):
    command = [
        "--nproc-per-node",
        "2",
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *command, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=240,
        cwd=ROOT,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def test_two_ranks_match_one_process_on_the_combined_batch(tmp_path, loopback):
    # 271 training rows in batches of 27: no batch splits evenly, and the last one leaves a rank with nothing.
    settings = PLAIN | {"solver": "sgd", "learning_rate_init": 0.3, "batch_size": 27, "dropout": 0.2, "max_iter": 60}
    settings |= {"early_stopping": True, "n_iter_no_change": 2, "schedule": "constant"}
    script = f"""
        import torch.distributed.nn, thinned
        from tests.conftest import make_classes
        torch.distributed.init_process_group("gloo")
        model = thinned.DropoutClassifier(**{settings!r}, checkpoint={str(tmp_path / "c")!r}).fit(*make_classes(301))
        model.save({str(tmp_path)!r} + f"/rank{{torch.distributed.get_rank()}}")
        torch.distributed.destroy_process_group()
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(script))
    torchrun(tmp_path / "train.py")
    together, alone = load(tmp_path / "rank0"), DropoutClassifier(**settings).fit(*make_classes(301))
    assert not (tmp_path / "rank1").exists()
    assert (together.engine_, together.n_iter_) == ("torch", alone.n_iter_)
    assert alone.n_iter_ < 60
    np.testing.assert_allclose(together.coefs_[0], alone.coefs_[0], atol=1e-4)


def test_ranks_that_disagree_get_an_error_and_any_rank_can_fit_alone(tmp_path, loopback):
    script = f"""
        import os, pytest, torch.distributed.nn
        from tests.conftest import PLAIN, make_classes
        from tests.engines.test_torch_engine import with_batch_norm
        from thinned import DropoutClassifier
        torch.distributed.init_process_group("gloo")
        (X, y), rank, model = make_classes(), torch.distributed.get_rank(), DropoutClassifier(**PLAIN)
        with pytest.raises(ValueError, match="differ in X, y.*same order"):
            model.fit(X[:: (-1) ** rank], y[:: (-1) ** rank])
        with pytest.raises(ValueError, match="differ in .*max_iter"):
            DropoutClassifier(max_iter=1 + rank).fit(X, y)
        if rank == 1:
            with pytest.MonkeyPatch.context() as patch, pytest.raises(TimeoutError, match="rank 0 did not call fit"):
                patch.setenv("THINNED_RANK_TIMEOUT", "0.2")
                model.fit(X, y)
            os.chdir({str(tmp_path)!r})
            DropoutClassifier(**PLAIN, engine="sparse").fit(X, y).save("sparse")
            own = DropoutClassifier(network=with_batch_norm, local=True, max_iter=2, random_state=0, verbose=True)
            own.set_params(checkpoint="checkpoint", n_jobs=1).fit(X, y).save("own")
        torch.distributed.barrier()
        assert model.fit(X, y).score(X, y) > 0.8
        torch.distributed.destroy_process_group()
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(script))
    assert "epoch 2: loss" in torchrun(tmp_path / "train.py")
    assert (tmp_path / "checkpoint").exists()
    assert_same_weights(load(tmp_path / "sparse"), DropoutClassifier(**PLAIN).fit(X, y))
    own = DropoutClassifier(network=with_batch_norm, max_iter=2, random_state=0, n_jobs=1).fit(X, y)
    assert_same_weights(load(tmp_path / "own", network=with_batch_norm), own)


def test_the_command_line_speaks_once_under_torchrun(tmp_path, loopback):
    make_table(101).to_csv(tmp_path / "t.csv", index=False)
    output = torchrun(
        "-m", "thinned", "fit", tmp_path / "t.csv", "--target", "churn", "-o", tmp_path / "m", "--epochs", 2
    )
    assert (output.count("Trained on the torch engine"), output.count("Verdict")) == (1, 1)
    assert len(load(tmp_path / "m").networks_) % 5 == 0


def test_concurrent_fits_of_a_module_agree():
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2) as pool:
        assert_same_weights(
            *pool.map(lambda _: DropoutClassifier(network=with_batch_norm, max_iter=5, random_state=0).fit(X, y), "ab")
        )
