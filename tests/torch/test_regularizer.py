import math
from functools import partial

import pytest
import torch
from sklearn.linear_model import Lasso
from torch import nn, optim
from torch.nn.functional import mse_loss

import thinned.torch as tt


def step_with_gradient(model, optimizer, value):
    for parameter in model.parameters():
        parameter.grad = torch.full_like(parameter, value)
    optimizer.step()


def scalar_model():
    model = nn.Linear(1, 1, dtype=torch.float64)
    for parameter in model.parameters():
        nn.init.constant_(parameter, 2.0)
    return model


def regression():
    x = torch.randn(200, 10, dtype=torch.float64)
    return nn.Linear(10, 1, bias=False, dtype=torch.float64), x, x[:, :3].sum(1, keepdim=True) + 0.1 * x[:, :1].sin()


def closure_for(model, optimizer, x, y):
    def closure():
        optimizer.zero_grad()
        loss = mse_loss(model(x), y)
        loss.backward()
        return loss

    return closure


class SubclassedSGD(optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


@pytest.mark.parametrize("kind", [optim.SGD, SubclassedSGD])
def test_l2_gives_the_worked_example_spares_the_bias_and_can_be_removed(kind):
    model = scalar_model()
    optim.SGD(model.parameters())  # a class's step runs hooks only once it has had an instance
    optimizer = kind(model.parameters(), lr=0.1)
    with tt.regularize(model, optimizer, l2=0.01):
        step_with_gradient(model, optimizer, 0.5)
    assert (model.weight.item(), model.bias.item()) == pytest.approx((1.946, 1.95))
    step_with_gradient(model, optimizer, 0.5)
    assert model.weight.item() == pytest.approx(1.896)


@pytest.mark.parametrize("call", ["plain", "closure", "keyword"])
@pytest.mark.parametrize(
    ("kind", "l1"),
    [(partial(optim.SGD, momentum=0.9), 0), (optim.AdamW, 0), (optim.RMSprop, 0.1), (optim.Adagrad, 0.1)],
)
def test_penalties_equal_terms_in_the_loss(kind, l1, call):
    model, x, y = regression()
    weight = model.weight.detach().clone().requires_grad_()
    optimizer, reference = kind(model.parameters(), lr=0.01), kind([weight], lr=0.01)
    tt.regularize(model, optimizer, l2=0.2, l1=l1)
    closure = closure_for(model, optimizer, x, y)
    for _ in range(5):
        if call == "plain":
            closure()
            optimizer.step()
        else:
            optimizer.step(closure) if call == "closure" else optimizer.step(closure=closure)
        reference.zero_grad()
        (mse_loss(x @ weight.T, y) + 0.2 * weight.square().sum() + l1 * weight.abs().sum()).backward()
        reference.step()
    torch.testing.assert_close(model.weight, weight)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
def test_a_compiled_step_is_regularised_like_an_eager_one():
    weights = []
    for prepare in (lambda step: step, partial(torch.compile, backend="eager")):
        model = scalar_model()
        optimizer = type("Inherits", (optim.AdamW,), {})(model.parameters(), lr=0.1)
        tt.regularize(model, optimizer, l2=0.5, max_norm=3)
        model(-torch.ones(1, dtype=torch.float64)).backward()
        prepare(optimizer.step)()
        weights.append(model.weight.item())
    assert weights == pytest.approx([1.898, 1.898])


def test_penalties_shrink_weights_when_maximising():
    model = scalar_model()
    optimizer = optim.SGD(model.parameters(), lr=0.1, maximize=True)
    tt.regularize(model, optimizer, l2=0.01)
    step_with_gradient(model, optimizer, -0.5)
    assert model.weight.item() == pytest.approx(1.946)


def test_lbfgs_finds_the_ridge_solution():
    model, x, y = regression()
    optimizer = optim.LBFGS(model.parameters(), max_iter=100, line_search_fn="strong_wolfe")
    tt.regularize(model, optimizer, l2=0.5)
    optimizer.step(closure_for(model, optimizer, x, y))
    ridge = torch.linalg.solve(x.T @ x / len(x) + 0.5 * torch.eye(10), x.T @ y / len(x))
    torch.testing.assert_close(model.weight.T, ridge, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "kind",
    [
        partial(optim.SGD, lr=0.1),
        partial(optim.SGD, lr=0.02, momentum=0.8),
        partial(optim.SGD, lr=0.1, momentum=0.5, dampening=0.5),
        partial(optim.Adam, lr=0.03, betas=(0.5, 0.99)),
        partial(optim.AdamW, lr=0.05, betas=(0.5, 0.99), weight_decay=0, amsgrad=True),
    ],
)
def test_l1_finds_the_lasso_solution_with_exact_zeros(kind):
    model, x, y = regression()
    optimizer = kind(model.parameters())
    tt.regularize(model, optimizer, l1=0.3)
    for _ in range(200):
        optimizer.step(closure_for(model, optimizer, x, y))
    lasso = Lasso(alpha=0.15, fit_intercept=False, tol=1e-10).fit(x.numpy(), y.numpy())  # its loss is halved
    assert model.weight[0].tolist() == pytest.approx(lasso.coef_.tolist(), abs=1e-3)
    assert not model.weight[0, 3:].any()


def test_the_l1_threshold_under_adam_is_bias_corrected():
    model = scalar_model()
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    tt.regularize(model, optimizer, l1=0.2)
    step_with_gradient(model, optimizer, 0.5)
    assert model.weight.item() == pytest.approx(2 - 0.1 - 0.1 * 0.2 / 0.5)


@pytest.mark.parametrize("fused", [False, True])
def test_gradient_scaling_changes_nothing_and_an_overflow_skips_the_step(fused):
    model, scaler = scalar_model().float(), torch.amp.GradScaler("cpu")
    optimizer = optim.SGD(model.parameters(), lr=0.1, fused=fused)
    tt.regularize(model, optimizer, l2=0.01, l1=0.1)
    for gradient in (math.inf, 0.5):
        optimizer.zero_grad()
        scaler.scale(model.weight.sum() * gradient).backward()
        scaler.step(optimizer)
        scaler.update()
    assert model.weight.item() == pytest.approx(1.946 - 0.01)


def test_sparse_gradients_decay_only_the_rows_in_use():
    model = nn.Embedding.from_pretrained(torch.full((3, 2), 2.0), freeze=False, sparse=True)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    tt.regularize(model, optimizer, l2=0.01)
    (model(torch.tensor([1, 1])).sum() / 4).backward()
    optimizer.step()
    assert model.weight[:, 0].tolist() == pytest.approx([2, 1.946, 2])


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (partial(nn.Linear, 4, 6), (1, 4)),
        (partial(nn.Conv1d, 4, 6, 3), (1, 4, 3)),
        (partial(nn.Conv2d, 4, 6, 3, groups=2), (1, 4, 3, 3)),
        (partial(nn.ConvTranspose1d, 4, 6, 3), (1, 4, 1)),
        (partial(nn.ConvTranspose2d, 4, 6, 3, groups=2), (1, 4, 1, 1)),
    ],
)
def test_max_norm_acts_on_each_output_unit_and_leaves_the_rest_untouched(make, shape):
    layer = make()
    output = layer(torch.ones(shape))
    # Autograd says which weights feed each unit.
    feeds = [torch.autograd.grad(output[:, i].sum(), layer.weight, retain_graph=True)[0] != 0 for i in range(6)]
    before = [layer.weight[mask].detach() for mask in feeds]
    radius = torch.stack([weights.norm() for weights in before]).quantile(0.5).item()
    optimizer = optim.SGD(layer.parameters(), lr=0.1)
    tt.regularize(layer, optimizer, max_norm=radius)
    step_with_gradient(layer, optimizer, 0)
    for mask, weights in zip(feeds, before, strict=True):
        if weights.norm() < radius:
            assert torch.equal(layer.weight[mask], weights)
        else:
            torch.testing.assert_close(layer.weight[mask], weights * radius / weights.norm())


def test_exclusions_and_frozen_weights():
    model = nn.Sequential(*(scalar_model() for _ in range(4)))
    model[3].requires_grad_(False)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    tt.regularize(model, optimizer, l2=0.5, max_norm=1, exclude="1", max_norm_exclude=["2.*"])
    (0 * model(torch.ones(1, dtype=torch.float64))).backward()
    optimizer.step()
    assert [layer.weight.item() for layer in model] == pytest.approx([1, 2, 1.8, 2])


def test_max_norm_warns_of_weights_whose_units_it_cannot_tell():
    model = nn.ParameterDict({"mixing": torch.ones(3, 3)})
    with pytest.warns(UserWarning, match="max_norm skips mixing"):
        tt.regularize(model, optim.SGD(model.parameters()), max_norm=1)


@pytest.mark.parametrize(
    "settings",
    [{"l2": -1}, {"l1": math.nan}, {"max_norm": 0}, {"exclude": "head"}, {"max_norm_exclude": "weight"}],
    ids=str,
)
def test_bad_settings_are_named(settings):
    model = scalar_model()
    with pytest.raises(ValueError, match=f"^{next(iter(settings))}"):
        tt.regularize(model, optim.SGD(model.parameters()), **settings)


def test_the_optimiser_must_belong_to_the_module():
    with pytest.raises(ValueError, match="optimizer must hold"):
        tt.regularize(scalar_model(), optim.SGD(scalar_model().parameters()), l2=0.1)


class Wrapper(torch.optim.Optimizer):
    """Like Accelerate's, it never calls its base class's constructor."""

    def __init__(self, optimizer):
        self.optimizer = optimizer

    @property
    def param_groups(self):
        return self.optimizer.param_groups

    def step(self):
        self.optimizer.step()


def test_a_wrapped_optimizer_is_regularised_once_and_a_second_time_is_an_error():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)
    layer.weight.grad = torch.zeros(1, 1)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.5)
    first = tt.regularize(layer, Wrapper(optimizer), l2=0.25)
    with pytest.raises(ValueError, match="already applies l2"):
        tt.regularize(layer, optimizer, l2=0.1, l1=0.1)
    Wrapper(optimizer).step()
    assert layer.weight.item() == 1 - 0.5 * 2 * 0.25
    first.remove()
    tt.regularize(layer, optimizer, l2=0.1)


def test_other_penalties_and_other_weights_may_share_an_optimizer():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    optimizer = torch.optim.SGD(model.parameters())
    tt.regularize(model[0], optimizer, l2=0.1)
    tt.regularize(model[1], optimizer, l2=0.2)
    tt.regularize(model, optimizer, max_norm=1)
    with pytest.raises(ValueError, match="already applies max_norm to"):
        tt.regularize(model[1], optimizer, max_norm=2)
