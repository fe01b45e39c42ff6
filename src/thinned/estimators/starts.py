"""Where each network's training begins: random weights, `init`, or the last fit."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from thinned._support.seeds import derive_seed
from thinned.engines import Layers, net_from_arrays, new_net
from thinned.model.fitted import Model
from thinned.model.inputs import ArrayEncoder, InputEncoder
from thinned.model.targets import Targets
from thinned.nets.activations import ACTIVATIONS
from thinned.nets.network import Network
from thinned.settings import Recipe
from thinned.training import Start

_KINDS = "a fitted DenoisingAutoencoder, estimator or BernoulliRBM, or a list of such or of (weights, bias) pairs"


class Init(NamedTuple):
    """Given weights, with what must stay the same for them to keep their meaning."""

    layers: list[Layers]  # for each network of the source
    encoder: InputEncoder | None = None
    activation: str | None = None
    has_output: bool | None = False  # None where only the shapes can tell
    targets: Targets | None = None

    def arrays(self) -> list[np.ndarray]:
        return [array for layers in self.layers for pair in layers for array in pair]

    def hidden_layer_sizes(self, n_outputs: int, activation: str) -> tuple[int, ...]:
        widths = [len(bias) for _, bias in self.layers[0]]
        has_output = widths[-1] == n_outputs if self.has_output is None else self.has_output
        return tuple(width // ACTIVATIONS[activation].pieces for width in widths[: len(widths) - has_output])

    def suited_to(self, targets: Targets) -> "Init":
        """Without the output layer, if that was trained for other targets."""
        if not self.has_output:
            return self
        if self.targets is None:
            is_same = len(self.layers[0][-1][1]) == targets.n_outputs
        else:
            is_same = self.targets.to_json().get("classes") == targets.to_json().get("classes")
            is_same &= self.targets.n_outputs == targets.n_outputs
        if is_same:
            return self
        return self._replace(layers=[layers[:-1] for layers in self.layers], has_output=False, targets=None)


def _pair(weights: Any, bias: Any) -> tuple[np.ndarray, np.ndarray]:
    pair = np.array(weights, np.float32, order="C"), np.array(bias, np.float32)
    if pair[0].ndim != 2 or pair[1].shape != pair[0].shape[1:] or not all(np.isfinite(part).all() for part in pair):
        raise ValueError(
            f"init has weights of shape {pair[0].shape} with a bias of shape {pair[1].shape}: "
            "use finite numbers, of shapes (inputs, outputs) and (outputs,)"
        )
    return pair


def _inputs_of(estimator: Any, first_weights: np.ndarray) -> ArrayEncoder:
    return ArrayEncoder(first_weights.shape[:1], tuple(getattr(estimator, "feature_names_in_", ())) or None)


def read_init(init: Any) -> Init:
    if isinstance(model := getattr(init, "_model", None), Model):
        networks = [network for network in model.networks if isinstance(network, Network)]
        if not networks:
            raise ValueError("init must be a fully connected net; use warm_start to go on with any other")
        is_encoder = hasattr(init, "inverse_transform")
        layers: list[Layers] = [
            list(zip(net.weights, net.biases, strict=True))[: len(net.weights) - is_encoder] for net in networks
        ]
        return Init(
            layers, model.encoder, model.recipe.activation, not is_encoder, None if is_encoder else model.targets
        )
    if hasattr(init, "intercept_hidden_"):  # scikit-learn's BernoulliRBM
        pair = _pair(init.components_.T, init.intercept_hidden_)
        return Init([[pair]], _inputs_of(init, pair[0]), "logistic")
    if hasattr(init, "out_activation_"):  # scikit-learn's MLPs
        pairs = [_pair(*pair) for pair in zip(init.coefs_, init.intercepts_, strict=True)]
        has_output = init.out_activation_ != "exp"  # under the Poisson loss, the last layer gives logarithms
        return Init([pairs if has_output else pairs[:-1]], _inputs_of(init, pairs[0][0]), init.activation, has_output)
    if isinstance(init, list | tuple) and init and all(hasattr(part, "fit") for part in init):
        stack = [read_init(part) for part in init]
        for upper in stack[1:]:
            if not isinstance(upper.encoder, ArrayEncoder) or upper.encoder.scale is not None:
                raise ValueError("in a stack for init, every part after the first needs preprocess=None")
        return stack[-1]._replace(
            layers=[[pair for part in stack for pair in part.layers[0]]], encoder=stack[0].encoder
        )
    if isinstance(init, list | tuple) and init and all(isinstance(p, list | tuple) and len(p) == 2 for p in init):
        return Init([[_pair(*pair) for pair in init]], has_output=None)
    raise ValueError(f"init={type(init).__name__} is not allowed, or is not fitted: use {_KINDS}")


def fresh_starts(
    recipe: Recipe, shape: tuple[int, ...], n_outputs: int, seed: int, init: Init | None, output_bias: Any
) -> list[Start]:
    given = init.layers if init else [()]
    if init and recipe.network is not None:
        raise ValueError("init is not allowed with `network`: it holds weights for a fully connected net")
    if given[0] and len(given[0][0][0]) != shape[0]:
        raise ValueError(
            f"init has weights of shape {given[0][0][0].shape}, for {len(given[0][0][0])} inputs, but X is encoded as "
            f"{shape[0]}. If they are meant for X as it is, use preprocess=None"
        )
    return [
        Start(
            partial(
                new_net, recipe, shape, n_outputs, derive_seed(seed, "weights", i), given[i % len(given)], output_bias
            )
        )
        for i in range(recipe.n_networks)
    ]


def warm_starts(recipe: Recipe, shape: tuple[int, ...], previous: Model) -> list[Start]:
    before = replace(previous.recipe, n_networks=len(previous.networks))
    for name in ("hidden_layer_sizes", "activation", "n_networks"):
        if (now := getattr(recipe, name)) != getattr(before, name):
            raise ValueError(
                f"{name}={now!r} is not allowed when training goes on: the model has {getattr(before, name)}"
            )
    # The optimiser's state is in the engine's own terms, which these settings define.
    terms = [(r.engine, r.solver, r.scaling, r.rates if r.scaling == "classic" else None) for r in (recipe, before)]
    return [
        Start(
            partial(net_from_arrays, recipe, shape, previous.targets.n_outputs, network.arrays()),
            state if terms[0] == terms[1] else None,
            previous.epochs(member),
        )
        for member, (network, state) in enumerate(zip(previous.networks, previous.states, strict=True))
    ]
