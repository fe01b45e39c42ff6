import copy
import pickle

import pytest
import torch
from torch import nn

import thinned.torch as tt


class HeadFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(400, 400), nn.Linear(5, 400)

    def forward(self, x):
        return self.head(input=self.body(x))


def test_the_hidden_units_get_dropout_and_the_state_stays():
    model, x = HeadFirst(), torch.randn(50, 5)
    model.head.load_state_dict({"weight": torch.eye(400), "bias": torch.zeros(400)})
    plain = copy.deepcopy(model)
    assert tt.add_dropout(model, 0.25) == ["head.input_dropout"]
    model = pickle.loads(pickle.dumps(model))
    assert (model(x) == 0).float().mean() == pytest.approx(0.25, abs=0.015)
    assert list(model.state_dict()) == list(plain.state_dict()) and torch.equal(model.eval()(x), plain(x))
    assert tt.mc_moments(model, x, n_samples=3).std.max() > 0
    assert tt.set_dropout(model, 0) == ["head.input_dropout"] and torch.equal(model.train()(x), plain(x))


def test_convolutions_get_it_when_named_and_nothing_gets_it_twice():
    model = nn.Sequential(nn.Conv1d(1, 2, 1), nn.Conv1d(2, 2, 1), nn.Flatten(), nn.Linear(6, 1)).eval()
    assert tt.add_dropout(model) == ["3.input_dropout"] and not model[3].input_dropout.training
    with pytest.raises(ValueError, match=r"3\.input_dropout exists already"):
        tt.add_dropout(model, match="*")
    assert tt.add_dropout(model, match="1") == ["1.input_dropout"]
    with pytest.raises(ValueError, match="no linear layer above its first"):
        tt.add_dropout(nn.Linear(2, 2))
