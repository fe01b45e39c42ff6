import pytest
import torch
from torch import nn
from torch.nn import functional

import thinned.torch as tt


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.5)
        self.lstm = nn.LSTM(8, 8, num_layers=2, dropout=0.5)
        self.head = nn.Sequential(nn.Dropout1d(), tt.GaussianDropout(), nn.LPPool1d(1, 1))
        self.output_dropout_prob, self.drop_last, self.p = 0.5, True, 0.5

    def forward(self, x):
        return functional.dropout(self.head(self.lstm(self.encoder(x))[0]), self.output_dropout_prob, self.training)


def test_rate_zero_reaches_layers_and_plain_numbers():
    model, x = Model(), torch.randn(5, 3, 8)
    assert not torch.equal(model(x), model(x))
    tt.set_dropout(model, 0)
    assert torch.equal(model(x), model(x))
    assert (model.drop_last, model.p) == (True, 0.5)


@pytest.mark.parametrize(
    ("match", "names"),
    [
        ("head.*", ["head.0", "head.1"]),
        ("head", ["head.0", "head.1"]),
        (["lstm", "*.self_attn"], ["encoder.self_attn.dropout", "lstm.dropout"]),
    ],
)
def test_patterns_choose_the_rates(match, names):
    model = Model()
    assert tt.set_dropout(model, 0.25, match=match) == names
    assert tt.summary(model).count("0.25") == len(names)


def test_a_pattern_that_matches_nothing_is_an_error_with_suggestions():
    with pytest.raises(ValueError, match=r"match='haed\.\*' matches nothing.*head\.0"):
        tt.set_dropout(Model(), 0.1, match=["lstm", "haed.*"])


def test_a_model_without_dropout_is_an_error():
    with pytest.raises(ValueError, match="this Linear has none"):
        tt.set_dropout(nn.Linear(1, 1), 0.1)


@pytest.mark.parametrize("p", [1, 1.5])
def test_a_rate_that_one_layer_refuses_changes_nothing(p):
    model = Model()
    with pytest.raises(ValueError, match="p must be"):
        tt.set_dropout(model, p)
    assert model.lstm.dropout == 0.5
