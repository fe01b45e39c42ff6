"""An independent reference: float64 PyTorch autograd and torch.optim, on the masks that the engines use."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse

from thinned.engines import Examples, make_engine, new_net
from thinned.kernels.masks import training_noise
from thinned.nets.losses import BinaryEntropy, GammaDeviance, Pinball, PoissonDeviance, SoftmaxEntropy, SquaredError
from thinned.settings import Settings
from thinned.settings.defaults import Problem, candidates

ACTIVATIONS = {
    "relu": torch.relu,
    "logistic": torch.sigmoid,
    "tanh": torch.tanh,
    "identity": lambda z: z,
    "maxout": lambda z: z.unflatten(1, (-1, 2)).amax(2),
}
SEED = 1234

QUANTILE = 0.8
LOSSES = {
    loss.name: loss
    for loss in (
        SoftmaxEntropy(),
        BinaryEntropy(),
        SquaredError(),
        Pinball(QUANTILE),
        PoissonDeviance(),
        GammaDeviance(),
    )
}


def make_recipe(**settings):
    plain = {"dropout": 0.0, "input_dropout": 0.0, "weight_decay": 0.0, "early_stopping": False, "n_networks": 1}
    return candidates(vars(Settings()) | plain | settings, Problem(100, "table", False))[0]


def make_examples(n_rows, n_inputs, n_outputs, loss, density=None, seed=0):
    random = np.random.default_rng(seed)
    if density is None:
        X = (random.normal(size=(n_rows, n_inputs)) * (random.random((n_rows, n_inputs)) < 0.7)).astype(np.float32)
    else:
        X = sparse.random_array(
            (n_rows, n_inputs), density=density, format="csr", dtype=np.float32, random_state=random
        )
        X.data -= 0.3
    targets = {
        "softmax": random.integers(n_outputs, size=n_rows).astype(np.int32),
        "binary": random.integers(2, size=(n_rows, n_outputs)).astype(np.float32),
        "squared": random.normal(size=(n_rows, n_outputs)).astype(np.float32),
    }
    if loss not in targets:
        amounts = (
            random.poisson(1, (n_rows, n_outputs)) if loss == "poisson" else random.gamma(2, 0.5, (n_rows, n_outputs))
        )
        targets[loss] = amounts.astype(np.float32)
    return Examples(X, targets[loss], random.uniform(0.5, 1.5, n_rows).astype(np.float32), LOSSES[loss], n_outputs)


def schedule(recipe, data):
    return np.linspace(1, 0.5, -(-len(data) // recipe.batch_size))


def engine_run(recipe, data, n_threads=1):
    """The starting net, the engine after one pass over the data, and its mean loss."""
    start = new_net(recipe, data.X.shape[1:], data.n_outputs, seed=0)
    engine = make_engine(recipe, data, start, SEED, n_threads)
    return start, engine, engine.train(data, np.arange(len(data)), schedule(recipe, data))


def reference_run(recipe, data, start):
    """Weights as used to predict, biases, and the mean loss."""
    test_gains = [1 - rate if recipe.scaling == "classic" else 1 for rate in recipe.rates]
    weights = [
        torch.tensor(w.astype(float) / gain).requires_grad_() for w, gain in zip(start.weights, test_gains, strict=True)
    ]
    biases = [torch.tensor(b.astype(float)).requires_grad_() for b in start.biases]
    groups = [{"params": [w], "weight_decay": recipe.weight_decay * (recipe.solver == "adam")} for w in weights]
    groups += [{"params": [b], "weight_decay": 0} for b in biases]
    if recipe.solver == "adam":
        optimizer = torch.optim.AdamW(groups, betas=(recipe.momentum, recipe.beta_2))
    else:
        optimizer = torch.optim.SGD(groups, lr=1, momentum=recipe.momentum)
    X = torch.tensor(data.X.toarray() if sparse.issparse(data.X) else data.X).double()
    total = 0.0
    for step, factor in enumerate(schedule(recipe, data)):
        rows = slice(step * recipe.batch_size, (step + 1) * recipe.batch_size)
        h = X[rows]
        for layer, rate in enumerate(recipe.rates):
            noise = training_noise(SEED, step, layer, tuple(h.shape), rate, recipe.noise == "gaussian")
            h = (h * torch.tensor(noise != 0 if recipe.scaling == "classic" else noise)) @ weights[layer] + biases[
                layer
            ]
            h = ACTIVATIONS[recipe.activation](h) if layer < len(weights) - 1 else h
        losses = _losses(data.loss.name, h, torch.tensor(data.targets[rows])) * torch.tensor(data.weights[rows])
        total += losses.sum().item()
        optimizer.zero_grad()
        (losses.mean() + recipe.l2 * sum(w.square().sum() for w in weights)).backward()
        for group, rate in zip(optimizer.param_groups, 2 * recipe.learning_rate_init, strict=True):
            group["lr"] = rate * factor
        _step(recipe, optimizer, weights, step)
    scaled = [w.detach().numpy() * gain for w, gain in zip(weights, test_gains, strict=True)]
    return scaled, [b.detach().numpy() for b in biases], total / len(data)


def _losses(loss, outputs, targets):
    if loss == "softmax":
        return F.cross_entropy(outputs, targets.long(), reduction="none")
    if loss == "binary":
        return F.binary_cross_entropy_with_logits(outputs, targets.double(), reduction="none").sum(1)
    if loss == "pinball":
        return 2 * torch.maximum(QUANTILE * (targets - outputs), (QUANTILE - 1) * (targets - outputs)).mean(1)
    if loss in ("poisson", "gamma"):  # a deviance is twice the log-likelihood that a perfect prediction would gain
        family = (
            torch.distributions.Poisson if loss == "poisson" else lambda mean: torch.distributions.Exponential(1 / mean)
        )
        targets = targets.double()
        return 2 * (family(targets).log_prob(targets) - family(outputs.exp()).log_prob(targets)).mean(1)
    return F.mse_loss(outputs, targets.double(), reduction="none").mean(1)


@torch.no_grad()
def _step(recipe, optimizer, weights, step):
    rates = [group["lr"] for group in optimizer.param_groups]
    if recipe.solver == "sgd":
        for w, rate in zip(weights, rates, strict=False):
            w *= 1 - rate * recipe.weight_decay
    optimizer.step()
    for w, rate in zip(weights, rates, strict=False):
        if recipe.solver == "adam":
            effective = rate / ((optimizer.state[w]["exp_avg_sq"] / (1 - recipe.beta_2 ** (step + 1))).sqrt() + 1e-8)
        else:
            effective = rate / (1 - recipe.momentum)
        w.copy_(w.sign() * (w.abs() - effective * recipe.l1).clamp(min=0))
        if recipe.max_norm and w is not weights[-1]:
            units = w.view(len(w), -1, 2 if recipe.activation == "maxout" else 1)
            units *= (recipe.max_norm / units.norm(dim=0, keepdim=True)).clamp(max=1)


def assert_matches_reference(recipe, data):
    start, engine, loss = engine_run(recipe, data)
    weights, biases, expected_loss = reference_run(recipe, data, start)
    network = engine.network()
    assert abs(loss - expected_loss) <= 2e-5 * max(expected_loss, 1)
    assert not np.array_equal(network.biases[-1], start.biases[-1])
    for found, expected in zip(network.weights + network.biases, weights + biases, strict=True):
        errors = np.abs(found - expected)
        if recipe.solver == "adam":
            # Adam divides a gradient by its own size, which magnifies the rounding of the few that are nearly zero.
            assert np.sum(errors > 3e-6) <= errors.size / 500
            assert errors.max() < max(recipe.learning_rate_init) / 2
        else:
            np.testing.assert_allclose(found, expected, rtol=2e-5, atol=3e-6)
