"""Check thinned.torch on pretrained models. It downloads the weights.

Needs `transformers`, `timm`, `accelerate` and `lightning`.

python benchmarks/real_models.py [distilbert] [bert] [gpt2] [resnet] [recipes]
"""

import contextlib
import copy
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import thinned.torch as tt


class Subject(NamedTuple):
    model: nn.Module
    x: Tensor
    pick: Callable[[Any], Tensor]  # from the model's output
    reference_decayed: set[str]  # what the model's own library would decay
    bounded: str  # one hidden layer's weight...
    incoming_axes: tuple[int, ...]  # ...and the axes of one of its units
    every_rate: tuple[str, ...] = ("*",)  # patterns; stochastic depth must be named


def text_model(name: str, bounded: str, incoming_axis: int) -> Subject:
    from transformers import AutoModel, AutoTokenizer
    from transformers.trainer_pt_utils import get_parameter_names

    model = AutoModel.from_pretrained(name)
    tokens = AutoTokenizer.from_pretrained(name)("Dropout thins a network at random.", return_tensors="pt").input_ids
    decayed = {name for name in get_parameter_names(model, [nn.LayerNorm]) if "bias" not in name}
    return Subject(model, tokens, lambda output: output.last_hidden_state, decayed, bounded, (incoming_axis,))


def image_model() -> Subject:
    import timm
    from timm.optim import param_groups_weight_decay

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, drop_rate=0.2, drop_path_rate=0.1)
    weights = {
        tensor for group in param_groups_weight_decay(model) if group["weight_decay"] for tensor in group["params"]
    }
    decayed = {name for name, tensor in model.named_parameters() if tensor in weights}
    x, rates = torch.randn(1, 3, 96, 96), ("*", "*.drop_path")
    return Subject(model, x, lambda output: output, decayed, "layer4.0.conv1.weight", (1, 2, 3), rates)


SUBJECTS = {
    "distilbert": partial(text_model, "distilbert/distilbert-base-uncased", "transformer.layer.0.ffn.lin1.weight", 1),
    "bert": partial(text_model, "google-bert/bert-base-uncased", "encoder.layer.0.intermediate.dense.weight", 1),
    "gpt2": partial(text_model, "distilbert/distilgpt2", "h.0.mlp.c_fc.weight", 0),
    "resnet": image_model,
}


def check(subject: Subject) -> dict[str, bool]:
    model, results = subject.model.eval(), {}

    def predict() -> Tensor:
        return subject.pick(model(subject.x))

    prediction, buffers = predict(), copy.deepcopy(list(model.buffers()))
    tt.accelerate(model)
    results["accelerate leaves predictions as they were"] = torch.equal(predict(), prediction)
    moments = tt.mc_moments(model, subject.x, n_samples=8, transform=subject.pick)
    results["Monte-Carlo samples differ"] = bool(moments.std.mean() > 0)
    results["sampling restores the model"] = torch.equal(predict(), prediction) and all(
        map(torch.equal, buffers, model.buffers(), strict=True)
    )

    groups = tt.param_groups(model, 0.01)
    weights = set(groups[0]["params"])
    decayed = {name for name, tensor in model.named_parameters() if tensor in weights}
    results[f"the {len(decayed)} decayed tensors are the library's own choice"] = decayed == subject.reference_decayed

    weight = model.get_parameter(subject.bounded)
    norms = partial(torch.linalg.vector_norm, weight, dim=subject.incoming_axes)
    radius = norms().median().item()
    optimizer = torch.optim.AdamW(groups, lr=1e-5)
    with tt.regularize(model.train(), optimizer, l2=1e-5, l1=1e-3, max_norm=radius):
        predict().square().mean().backward()
        optimizer.step()
    results["max-norm bounds each unit"] = abs(norms().max().item() / radius - 1) < 1e-4
    results["L1 makes exact zeros"] = bool((weight == 0).any())

    results["training passes differ"] = not torch.equal(predict(), predict())
    kinds = Counter(name.rsplit(".", 1)[-1] for name in tt.set_dropout(model, 0, subject.every_rate))
    results[f"training passes agree at rate 0 for {dict(kinds)}"] = torch.equal(predict(), predict())
    return results


def check_recipes() -> dict[str, bool]:
    """The manual's examples for Lightning and the Trainer, which the tests leave out."""
    page, names = (Path(__file__).parent.parent / "docs" / "pytorch.md").read_text("utf-8"), {"__name__": "example"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in re.findall(r"^```py(?:thon)?\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
            exec(example, names)
    bounded, thinned = names["plain"][0].weight, names["bert"].pre_classifier.weight
    return {
        "max-norm acts under Lightning": bool(bounded.norm(dim=1).max() < 0.5001),
        "L1 acts under the Trainer": bool((thinned == 0).any()),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    failed = False
    for name in sys.argv[1:] or [*SUBJECTS, "recipes"]:
        for claim, holds in (check_recipes() if name == "recipes" else check(SUBJECTS[name]())).items():
            print(f"{'ok    ' if holds else 'FAILED'} {name}: {claim}")
            failed |= not holds
    sys.exit(failed)
