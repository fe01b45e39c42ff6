"""A user's module is fed and trained as its author expects."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from tests.conftest import make_classes
from thinned import DropoutClassifier, load
from thinned.data import fit_encoder

QUICK = {"max_iter": 2, "random_state": 0}
X, y = make_classes()


class Wired(nn.Module):
    """Named layers, and a function of (module, x) that connects them."""

    def __init__(self, connect, **layers):
        super().__init__()
        self.connect = connect
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.connect(self, x)


def recurrent(shape, n):
    return Wired(
        lambda m, x: m.head(m.gru(x)[0][:, -1]), gru=nn.GRU(shape[1], 8, batch_first=True), head=nn.Linear(8, n)
    )


def convolutional(shape, n):
    return Wired(lambda m, x: m.conv(x).mean(2), conv=nn.Conv1d(shape[0], n, 1))


def transposing(shape, n):
    return Wired(lambda m, x: m.conv(x.transpose(1, 2)).mean(2), conv=nn.Conv1d(shape[1], n, 1))


def mixing_time(shape, n):
    return Wired(lambda m, x: m.linear(x.transpose(1, 2)).mean(1), linear=nn.Linear(shape[0], n))


def flattening(shape, n):
    return nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), n))


@pytest.mark.parametrize(
    ("network", "shape", "axis"),
    [
        (recurrent, (12, 3), 2),
        (recurrent, (3, 12), 2),
        (recurrent, (4, 4), 2),
        (transposing, (12, 3), 2),
        (mixing_time, (12, 3), 2),
        (flattening, (12, 3), 2),
        (convolutional, (3, 12), 1),
        (convolutional, (4, 4), 1),
        (flattening, (3, 12), 1),
        (flattening, (3, 6, 6), 1),
        (flattening, (6, 6, 3), 3),
    ],
)
def test_each_feature_or_channel_gets_one_scale(in_tmp, network, shape, axis):
    data = np.random.default_rng(0).normal(size=(len(y), *shape))
    others = tuple(other for other in range(data.ndim) if other != axis)
    data = (data + 3) * np.expand_dims(np.geomspace(0.01, 100, data.shape[axis]), others)
    DropoutClassifier(network=network, **QUICK).fit(data, y).save("m")
    expected = (data - data.mean(others, keepdims=True)) / data.std(others, keepdims=True)
    np.testing.assert_allclose(load("m", network=network).encoder_.transform(data), expected, atol=1e-4)


def test_a_trend_over_time_reaches_a_recurrent_module():
    data = np.random.default_rng(0).normal(size=(len(y), 12, 3)) + 10 * np.arange(12)[:, None]
    encoded = DropoutClassifier(network=recurrent, **QUICK).fit(data, y).encoder_.transform(data)
    assert (np.diff(encoded.mean(axis=(0, 2))) > 0.2).all()


IDS = np.random.default_rng(0).integers(1, 20, size=(300, 5))
HAS_SEVEN = (IDS == 7).any(axis=1)


def embedding(shape, n):
    return Wired(lambda m, x: m.head(m.table(x).amax(1)), table=nn.Embedding(20, 16), head=nn.Linear(16, n))


def test_token_ids_are_learnt_and_stay_ids_everywhere(in_tmp):
    model = DropoutClassifier(network=embedding, input_dropout=0.05, learning_rate_init=0.05, random_state=0)
    model.fit(IDS, HAS_SEVEN).save("m")
    loaded, expected = load("m", network=embedding), model.predict_proba(IDS)
    assert loaded.score(IDS, HAS_SEVEN) > 0.97
    np.testing.assert_array_equal(loaded.encoder_.transform(IDS), IDS, strict=True)
    np.testing.assert_allclose(loaded.to_torch()(torch.tensor(IDS)).detach(), expected, atol=1e-6)
    assert (loaded.predict_samples(IDS, 20).mean(axis=0).argmax(axis=1) == HAS_SEVEN).mean() > 0.97
    with pytest.raises(ValueError, match="whole numbers"):
        loaded.predict(IDS + 0.5)


@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize(
    "convert", [np.uint8, np.float64, np.ndarray.tolist, torch.tensor, lambda ids: pd.DataFrame(ids, dtype="Int32")]
)
def test_ids_may_come_in_any_container(convert, preprocess):
    model = DropoutClassifier(network=embedding, preprocess=preprocess, **QUICK).fit(convert(IDS), HAS_SEVEN)
    np.testing.assert_array_equal(model.encoder_.transform(convert(IDS)), IDS, strict=True)


def test_input_dropout_turns_an_id_into_zero_and_never_into_another():
    seen = set()

    def network(shape, n):
        module = embedding(shape, n)
        module.register_forward_pre_hook(lambda m, inputs: seen.update(inputs[0].unique().tolist() * m.training))
        return module

    DropoutClassifier(network=network, input_dropout=0.5, **QUICK).fit(np.full_like(IDS, 7), HAS_SEVEN)
    assert seen == {0, 7}


def test_a_module_that_casts_a_column_to_ids_gets_unchanged_floats():
    def network(shape, n):
        layers = {"table": nn.Embedding(20, n), "linear": nn.Linear(shape[0] - 1, n)}
        return Wired(lambda m, x: m.table(x[:, 0].long()) + m.linear(x[:, 1:]), **layers)

    model = DropoutClassifier(network=network, **QUICK).fit(IDS, HAS_SEVEN)
    np.testing.assert_array_equal(model.encoder_.transform(IDS), IDS.astype(np.float32), strict=True)
    with pytest.raises(ValueError, match="would rescale the ids"):
        model.set_params(input_dropout=0.1).fit(IDS, HAS_SEVEN)


def with_positions(shape, n):
    layers = {"positions": nn.Embedding(shape[0], 1), "linear": nn.Linear(shape[0], n)}
    return Wired(lambda m, x: m.linear(x + m.positions(torch.arange(shape[0])).T), **layers)


@pytest.mark.parametrize("network", [flattening, with_positions])
def test_an_integer_table_is_still_a_table_to_a_module_that_looks_none_of_it_up(network):
    own = DropoutClassifier(network=network, knots=4, **QUICK).fit(IDS, HAS_SEVEN)
    np.testing.assert_array_equal(own.encoder_.transform(IDS), fit_encoder(IDS, knots=4).transform(IDS), strict=True)


@pytest.mark.parametrize(
    ("freeze", "statistics_move", "drops"),
    [
        (lambda net: net[0].requires_grad_(False).eval(), False, False),
        (lambda net: net.eval()[0].requires_grad_(False), False, False),
        (lambda net: net[0][1].eval(), False, True),
        (lambda net: net[0].eval(), False, True),  # a pretrained part, to be fine-tuned
        (lambda net: net.eval(), True, True),
        (lambda net: None, True, True),
    ],
)
def test_frozen_stays_frozen(freeze, statistics_move, drops):
    modes = set()

    def network(shape, n):
        net = nn.Sequential(nn.Sequential(nn.Linear(*shape, 8), nn.BatchNorm1d(8), nn.Dropout()), nn.Linear(8, n))
        net[0][2].register_forward_hook(lambda layer, *_: modes.add(layer.training))
        freeze(net)
        return net

    model = DropoutClassifier(network=network, warm_start=True, **QUICK).fit(X, y).fit(X, y)
    assert (bool(model.networks_[0].module[0][1].running_mean.any()), True in modes) == (statistics_move, drops)
    if not drops:
        with pytest.raises(ValueError, match=r"dropout=0\.2 cannot act"):
            DropoutClassifier(network=network, dropout=0.2).fit(X, y)


@pytest.mark.parametrize(
    ("connect", "spared"),
    [
        (lambda m, x: m.head(m.body(m.side(x)).relu_()), {"head"}),
        (lambda m, x: m.head(m.body(x)) + m.side(x)[:, :3], {"head", "side"}),
        (lambda m, x: m.head(m.body(x) + m.side(x)).log_softmax(1), {"head"}),
        (lambda m, x: nn.functional.linear(m.body(m.side(x)), m.head.weight), {"head"}),
        (lambda m, x: m.body(m.side(x)) @ m.head.weight.T, {"head"}),
    ],
)
def test_max_norm_spares_the_layers_that_make_the_output(connect, spared):
    def network(shape, n):
        return Wired(connect, head=nn.Linear(6, n), side=nn.Linear(6, 6), body=nn.Linear(6, 6))

    module = DropoutClassifier(network=network, max_norm=0.01, preprocess=None, **QUICK).fit(X, y).networks_[0].module
    assert {name for name, layer in module.named_children() if layer.weight.norm(dim=1).max() > 0.011} == spared


def test_a_pickle_holds_nothing_from_the_device(monkeypatch):
    model = DropoutClassifier(network=flattening, **QUICK).fit(X, y)
    expected, model = model.predict_proba(X), pickle.loads(pickle.dumps(model))
    with monkeypatch.context() as patch:
        patch.setattr("thinned.engines.pytorch.net.device_or_cpu", lambda name: torch.device("meta"))
        patch.setattr("thinned.engines.pytorch.net.own_global_state", lambda *_: torch.no_grad())
        with pytest.raises(NotImplementedError, match="meta"):  # which stands in for a GPU, but has no values to return
            model.predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
