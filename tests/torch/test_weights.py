import pytest
import torch
from torch import nn

import thinned.torch as tt
from thinned.torch.weights import is_normalization


class Rescale(nn.Module):
    """A home-made norm layer, with nothing in its names to say so."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1, 4, 1, 1))


@pytest.fixture
def model():
    model = nn.ModuleDict(
        {
            "embedding": nn.Embedding(9, 4),
            "attention": nn.MultiheadAttention(4, 2, dropout=0.1, add_bias_kv=True),
            "norm": nn.LayerNorm((4, 4)),
            "rescale": Rescale(),
            "frozen": nn.Linear(4, 4).requires_grad_(False),
            "score": nn.Linear(4, 1),
            "head": nn.Linear(4, 9),
        }
    )
    model.head.weight = model.embedding.weight
    return model


def decayed_names(model, **settings):
    decayed, spared = tt.param_groups(model, 0.1, **settings)
    assert (decayed["weight_decay"], spared["weight_decay"]) == (0.1, 0)
    trainable = [id(parameter) for parameter in model.parameters() if parameter.requires_grad]
    assert sorted(map(id, decayed["params"] + spared["params"])) == sorted(trainable)
    return {name for name, parameter in model.named_parameters() if parameter in set(decayed["params"])}


def test_each_trainable_tensor_is_in_one_group_and_only_weights_decay(model):
    expected = {"embedding.weight", "attention.in_proj_weight", "attention.out_proj.weight", "score.weight"}
    assert decayed_names(model) == expected


def test_a_tied_weight_is_excluded_by_either_name(model):
    assert decayed_names(model, exclude=["head", "attention"]) == {"score.weight"}
    assert decayed_names(model, exclude=["embedding", "attention"]) == {"score.weight"}


def test_a_model_can_declare_its_own_exclusions(model):
    model.no_weight_decay = lambda: {"embedding.weight", "attention.*", "absent"}
    assert decayed_names(model) == {"score.weight"}


def test_lazy_layers_are_sorted_before_their_first_call():
    assert decayed_names(nn.Sequential(nn.LazyConv1d(2, 1), nn.LazyBatchNorm1d(), nn.LazyLinear(1))) == {
        "0.weight",
        "2.weight",
    }


def test_every_normalisation_layer_of_pytorch_is_known_by_its_name():
    kinds = [kind for name, kind in vars(nn).items() if "Norm" in name]
    assert len(kinds) > 10 and all(is_normalization(kind.__new__(kind)) for kind in kinds)


def test_negative_decay_is_an_error(model):
    with pytest.raises(ValueError, match=r"weight_decay must be .* got -1"):
        tt.param_groups(model, -1)


def rows(text):
    return {" ".join(line.split()) for line in text.splitlines()}


def test_summary_shows_rates_and_roles(model):
    assert rows(tt.summary(model)) >= {
        "attention.dropout MultiheadAttention 0.1",
        "embedding.weight = head.weight 9×4 embedding yes",
        "norm.weight 4×4 normalisation no",
        "frozen.weight 4×4 weight frozen",
    }


def test_summary_shows_the_penalties_in_force(model):
    optimizer = torch.optim.AdamW(tt.param_groups(model, 0.1))
    regularizer = tt.regularize(model, optimizer, l1=0.01, max_norm=3, max_norm_exclude="score")
    assert rows(tt.summary(model, regularizer=regularizer)) >= {
        "attention.in_proj_weight 12×4 weight weight_decay=0.1 l1=0.01 max_norm=3",
        "score.weight 1×4 weight weight_decay=0.1 l1=0.01",
        "score.bias 1 bias none",
    }
    regularizer.remove()
    assert "l1" not in tt.summary(model, optimizer, regularizer)
