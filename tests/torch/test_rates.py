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


class StochasticDepth(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.p = p


class DropPath(nn.Module):
    def __init__(self, drop_prob):
        super().__init__()
        self.drop_prob = drop_prob


def make_blocks():
    blocks = [{"stochastic_depth": StochasticDepth(0.1)}, {"drop_path": DropPath(0.2), "drop": nn.Dropout(0.3)}]
    return nn.ModuleDict({"blocks": nn.ModuleList(map(nn.ModuleDict, blocks))})


@pytest.mark.parametrize(
    ("match", "rates"),
    [
        *((match, (0.1, 0.2, 0.5)) for match in ("*", "blocks", "blocks.*", "blocks*", "blocks.1", "*.drop")),
        *((match, (0.1, 0.5, 0.3)) for match in ("*.drop_path", "*drop_path*", "*.drop_path.*", "*.drop_prob")),
        (["*", "blocks.0.stochastic_depth"], (0.5, 0.2, 0.5)),
    ],
)
def test_stochastic_depth_changes_only_when_named(match, rates):
    model = make_blocks()
    tt.set_dropout(model, 0.5, match)
    first, second = model.blocks
    assert (first.stochastic_depth.p, second.drop_path.drop_prob, second.drop.p) == rates


def test_a_pattern_that_reaches_only_unnamed_stochastic_depth_is_an_error():
    with pytest.raises(ValueError, match=r"use 'blocks\.0\.stochastic_depth'"):
        tt.set_dropout(make_blocks(), 0.5, "blocks.0")


class Config:
    """Like Hugging Face's."""

    save_pretrained = to_dict = None

    def __init__(self, **entries):
        vars(self).update(entries)


class Pretrained(nn.Module):
    save_pretrained = None

    def __init__(self, config):
        super().__init__()
        self.config = config
        self.body = nn.Sequential(*(nn.Dropout(config.text.hidden_dropout_prob) for _ in range(2)))
        self.head = nn.Dropout(config.text.hidden_dropout_prob if config.head_dropout is None else config.head_dropout)


def make_pretrained():
    return Pretrained(Config(text=Config(hidden_dropout_prob=0.1), head_dropout=None, layerdrop=0.1))


@pytest.mark.parametrize("match", ["*", "*.body", "*.head"])
def test_a_model_that_is_built_again_from_its_config_has_the_new_rates(match):
    model = make_pretrained()
    tt.set_dropout(nn.Sequential(model), 0.4, match)
    assert "0.4" in tt.summary(model)
    assert (tt.summary(Pretrained(model.config)), model.config.layerdrop) == (tt.summary(model), 0.1)


def test_a_rate_that_the_config_cannot_hold_is_reported():
    model = make_pretrained()
    with pytest.warns(UserWarning, match=r"no entry for just body\.0"):
        tt.set_dropout(model, 0.4, "body.0")
    assert (model.body[0].p, model.config.text.hidden_dropout_prob) == (0.4, 0.1)
