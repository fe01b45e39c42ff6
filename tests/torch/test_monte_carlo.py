import contextlib
import copy
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional

import thinned.torch as tt


class Functional(nn.Module):
    def __init__(self, amount):
        super().__init__()
        self.amount = amount

    def forward(self, x):
        return functional.dropout(x, self.amount, training=self.training)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += self.training
        return x


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("fails", [True, False])
def test_batch_norm_is_left_alone_and_everything_is_restored(training, fails):
    model = nn.Sequential(nn.Linear(4, 32), nn.BatchNorm1d(32), Counter(), nn.Dropout(), nn.ReLU()).train(training)
    model[4].train(not training)
    state, modes = copy.deepcopy(model.state_dict()), [layer.training for layer in model.modules()]
    x = torch.randn(1, 4)
    with contextlib.suppress(KeyError), tt.mc_dropout(model):
        assert not torch.equal(model(x), model(x))
        if fails:
            raise KeyError
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert [layer.training for layer in model.modules()] == modes


@pytest.mark.parametrize(
    "make",
    [
        lambda: Functional(0.5),
        lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        lambda: nn.LSTM(8, 8, num_layers=2, dropout=0.5),
        tt.GaussianDropout,
    ],
)
def test_every_kind_of_dropout_is_switched_on(make):
    model, x = make().eval(), torch.randn(2, 5, 8)
    with torch.no_grad():
        with tt.mc_dropout(model):
            assert not torch.equal(model(x)[0], model(x)[0])
        assert torch.equal(model(x)[0], model(x)[0])


def test_a_parametrised_layer_keeps_its_functional_dropout():
    model = Functional(0.5)
    model.weight = nn.Parameter(torch.ones(1))
    nn.utils.parametrize.register_parametrization(model, "weight", nn.Identity())
    assert tt.mc_moments(model, torch.ones(4)).std.min() > 0


@pytest.mark.parametrize("model", [nn.Linear(4, 4), nn.Dropout(0), nn.LSTM(4, 4), Functional(0), Counter()], ids=repr)
def test_no_dropout_is_an_error(model):
    with pytest.raises(ValueError, match="has none"), tt.mc_dropout(model):
        model(torch.ones(1, 4))
    model(torch.ones(1, 4))  # no hook stays behind


def test_moments_match_the_stored_samples_even_on_a_large_mean():
    model, x = nn.Sequential(nn.Dropout(), nn.Linear(16, 3)).eval(), torch.randn(5, 16)
    torch.manual_seed(1)
    mean, std = tt.mc_moments(model, x, n_samples=30, transform=lambda y: y + 1e4)
    torch.manual_seed(1)
    with torch.no_grad(), tt.mc_dropout(model):
        samples = torch.stack([model(x) + 1e4 for _ in range(30)]).double()
    torch.testing.assert_close(mean, samples.mean(0).float())
    torch.testing.assert_close(std, samples.std(0).float(), rtol=0.01, atol=0)


def test_moments_do_not_keep_the_samples():
    alive, counts = weakref.WeakSet(), []

    def watch(y):
        alive.add(y)
        counts.append(len(alive))
        return y

    tt.mc_moments(nn.Dropout(), torch.ones(4), n_samples=20, transform=watch)
    assert max(counts) <= 2


def test_moments_need_two_samples_and_a_tensor():
    model, x = nn.LSTM(4, 4, num_layers=2, dropout=0.5), torch.ones(1, 4)
    with pytest.raises(ValueError, match=r"n_samples .* got 1"):
        tt.mc_moments(model, x, n_samples=1)
    with pytest.raises(TypeError, match="got tuple"):
        tt.mc_moments(model, x)
