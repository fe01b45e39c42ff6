"""The same training in JAX and PyTorch, each set up for speed. The callables that these return take some steps."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class Case(NamedTuple):
    hidden: tuple[int, ...]
    dropout: float
    input_dropout: float = 0.0
    batch_size: int = 128
    solver: str = "sgd"
    max_norm: float | None = None
    activation: str = "relu"
    noise: str = "bernoulli"

    @property
    def learning_rate(self) -> float:
        return 0.05 if self.solver == "sgd" else 0.001

    @property
    def rates(self) -> list[float]:
        return [self.input_dropout] + [self.dropout] * len(self.hidden)

    def shapes(self, X: Any, y: np.ndarray) -> list[tuple[int, int]]:
        return list(pairwise((X.shape[1], *self.hidden, int(y.max()) + 1)))


def jax_steps(case: Case, X: np.ndarray, y: np.ndarray, n_steps: int, bf16: bool) -> Callable[[], Any]:
    """One jitted scan over the batches, with donated buffers; bf16 is for the products, over fp32 weights."""
    import jax
    import jax.numpy as jnp
    import optax

    random, dtype = np.random.default_rng(0), jnp.bfloat16 if bf16 else jnp.float32
    layers = [
        (jnp.asarray(random.normal(size=shape) / shape[0] ** 0.5, jnp.float32), jnp.zeros(shape[1]))
        for shape in case.shapes(X, y)
    ]
    optimizer = optax.sgd(case.learning_rate, 0.9) if case.solver == "sgd" else optax.adam(case.learning_rate)
    activation = {"relu": jax.nn.relu, "logistic": jax.nn.sigmoid}[case.activation]

    def loss(layers: Any, h: Any, labels: Any, key: Any) -> Any:
        keys = jax.random.split(key, len(layers))
        for i, ((weights, bias), rate) in enumerate(zip(layers, case.rates, strict=True)):
            if rate and case.noise == "gaussian":
                h *= 1 + (rate / (1 - rate)) ** 0.5 * jax.random.normal(keys[i], h.shape)
            elif rate:
                h = jnp.where(jax.random.bernoulli(keys[i], 1 - rate, h.shape), h / (1 - rate), 0)
            h = jnp.dot(h.astype(dtype), weights.astype(dtype), preferred_element_type=jnp.float32) + bias
            h = activation(h) if i < len(layers) - 1 else h
        return optax.softmax_cross_entropy_with_integer_labels(h, labels).mean()

    def clipped(weights: Any) -> Any:
        return weights * jnp.minimum(1, case.max_norm * jax.lax.rsqrt(jnp.square(weights).sum(0)))

    def run(state: Any, X: Any, y: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            layers, moments, key = state
            key, mask_key = jax.random.split(key)
            updates, moments = optimizer.update(jax.grad(loss)(layers, X[rows], y[rows], mask_key), moments)
            layers = optax.apply_updates(layers, updates)
            if case.max_norm:
                layers = [(clipped(weights), bias) for weights, bias in layers[:-1]] + layers[-1:]
            return (layers, moments, key), None

        return jax.lax.scan(step, state, batches)[0]

    compiled, data = jax.jit(run, donate_argnums=0), (jnp.asarray(X), jnp.asarray(y))
    box = [(layers, optimizer.init(layers), jax.random.key(0))]

    def steps() -> None:
        box[0] = jax.block_until_ready(
            compiled(box[0], *data, random.integers(len(y), size=(n_steps, case.batch_size)))
        )

    return steps


def torch_steps(case: Case, X: Any, y: np.ndarray, n_steps: int, bf16: bool, compiled: bool) -> Callable[[], Any]:
    """A fused optimiser, with subnormals flushed; bf16 is autocast. CSR input goes through an embedding bag."""
    import torch
    from torch import nn

    torch.set_flush_denormal(True)
    linears = nn.ModuleList(nn.Linear(*shape) for shape in case.shapes(X, y))
    if is_sparse := sparse.issparse(X):
        linears[0].weight = nn.Parameter(linears[0].weight.T.contiguous())
    activation = {"relu": torch.relu, "logistic": torch.sigmoid}[case.activation]
    if case.solver == "sgd":
        optimizer: Any = torch.optim.SGD(linears.parameters(), case.learning_rate, momentum=0.9, fused=True)
    else:
        optimizer = torch.optim.Adam(linears.parameters(), case.learning_rate, fused=True)

    def loss(h: Any, labels: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            for i, (linear, rate) in enumerate(zip(linears, case.rates, strict=True)):
                if rate and case.noise == "gaussian":
                    h = h * (1 + (rate / (1 - rate)) ** 0.5 * torch.randn_like(h))
                elif rate:
                    h = nn.functional.dropout(h, rate)
                if is_sparse and i == 0:
                    h = nn.functional.embedding_bag(h[0], linear.weight, h[1], mode="sum", per_sample_weights=h[2])
                    h = h + linear.bias
                else:
                    h = linear(h)
                h = activation(h) if i < len(linears) - 1 else h
        return nn.functional.cross_entropy(h.float(), labels)

    @torch.no_grad()
    def clip() -> None:
        for linear in linears[:-1]:
            linear.weight.mul_((case.max_norm / linear.weight.norm(dim=1, keepdim=True)).clamp(max=1))

    forward, constrain = (torch.compile(f, dynamic=False) if compiled else f for f in (loss, clip))
    inputs, labels = None if is_sparse else torch.from_numpy(X), torch.from_numpy(y.astype(np.int64))

    def batch(rows: Any) -> Any:
        if inputs is not None:
            return inputs[rows]
        part = X[rows.numpy()]
        return [torch.from_numpy(array) for array in (part.indices, part.indptr[:-1], part.data)]

    def steps() -> None:
        for rows in torch.randint(len(y), (n_steps, case.batch_size)):
            optimizer.zero_grad()
            forward(batch(rows), labels[rows]).backward()
            optimizer.step()
            if case.max_norm:
                constrain()

    return steps
