"""Where each network's training begins: random weights, `init`, or the last fit."""

from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thinned._support.seeds import derive_seed
from thinned.engines import Layers, net_from_arrays, new_net
from thinned.model import Model
from thinned.model.inputs import ArrayEncoder, InputEncoder
from thinned.model.targets import Targets
from thinned.nets.activations import ACTIVATIONS
from thinned.nets.losses import Deviance
from thinned.nets.network import Network
from thinned.settings import Recipe
from thinned.training.run import Start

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
        return tuple(width // ACTIVATIONS[activation].pieces for width in (widths[:-1] if has_output else widths))

    def suited_to(self, targets: Targets) -> Init:
        """Without the output layer, if that was trained for other targets."""
        if not self.has_output:
            return self
        if self.targets is None:
            is_same = len(self.layers[0][-1][1]) == targets.n_outputs and not isinstance(targets.loss, Deviance)
        else:
            is_same = self.targets.to_json().get("classes") == targets.to_json().get("classes")
            is_same &= self.targets.n_outputs == targets.n_outputs
            is_same &= self.targets.loss.onnx_link == targets.loss.onnx_link
        if is_same:
            return self
        return self._replace(layers=[layers[:-1] for layers in self.layers], has_output=False, targets=None)


def _pair(weights: ArrayLike, bias: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    pair = np.array(weights, np.float32, order="C"), np.array(bias, np.float32)
    if pair[0].ndim != 2 or pair[1].shape != pair[0].shape[1:] or not all(np.isfinite(part).all() for part in pair):
        raise ValueError(
            f"init has weights of shape {pair[0].shape} with a bias of shape {pair[1].shape}: "
            "use finite numbers, of shapes (inputs, outputs) and (outputs,)"
        )
    return pair


def _inputs_of(estimator: object, first_weights: np.ndarray) -> ArrayEncoder:
    return ArrayEncoder(first_weights.shape[:1], tuple(getattr(estimator, "feature_names_in_", ())) or None)


def init_from_model(model: Model, is_autoencoder: bool) -> Init:
    """Of a blend, the weightiest recipe is taken. An autoencoder's decoder is left out."""
    if not isinstance(model.networks[0], Network):
        raise ValueError("init must be a fully connected net; use warm_start to go on with any other")
    networks = [model.networks[member] for member in model.members(0)]
    layers: list[Layers] = [list(zip(net.weights, net.biases, strict=True)) for net in networks]
    if is_autoencoder:
        return Init([pairs[:-1] for pairs in layers], model.encoder, model.recipe.activation)
    return Init(layers, model.encoder, model.recipe.activation, True, model.targets)


def stacked(parts: list[Init]) -> Init:
    """Each part's layers above those of the one before."""
    for upper in parts[1:]:
        if not isinstance(upper.encoder, ArrayEncoder) or upper.encoder.scale is not None:
            raise ValueError("in a stack for init, every part after the first needs preprocess=None")
    return parts[-1]._replace(layers=[[pair for part in parts for pair in part.layers[0]]], encoder=parts[0].encoder)


def read_init(init: Any) -> Init:
    if isinstance(model := getattr(init, "model_", None), Model):
        return init_from_model(model, is_autoencoder=hasattr(init, "inverse_transform"))
    if hasattr(init, "intercept_hidden_"):  # scikit-learn's BernoulliRBM
        pair = _pair(init.components_.T, init.intercept_hidden_)
        return Init([[pair]], _inputs_of(init, pair[0]), "logistic")
    if hasattr(init, "out_activation_"):  # scikit-learn's MLPs
        pairs = [_pair(*pair) for pair in zip(init.coefs_, init.intercepts_, strict=True)]
        has_output = init.out_activation_ != "exp"  # under the Poisson loss, the last layer gives logarithms
        return Init([pairs if has_output else pairs[:-1]], _inputs_of(init, pairs[0][0]), init.activation, has_output)
    if isinstance(init, list | tuple) and init and all(hasattr(part, "fit") for part in init):
        return stacked([read_init(part) for part in init])
    if isinstance(init, list | tuple) and init and all(isinstance(p, list | tuple) and len(p) == 2 for p in init):
        return Init([[_pair(*pair) for pair in init]], has_output=None)
    raise ValueError(f"init={type(init).__name__} is not allowed, or is not fitted: use {_KINDS}")


def fresh_starts(
    recipe: Recipe, shape: tuple[int, ...], n_outputs: int, seed: int, init: Init | None, output_bias: np.ndarray | None
) -> list[Start]:
    given = init.layers if init else [()]
    if init and recipe.network is not None:
        raise ValueError("init is not allowed with `network`: it holds weights for a fully connected net")
    if given[0] and len(given[0][0][0]) != shape[0]:
        raise ValueError(
            f"init has weights of shape {given[0][0][0].shape}, for {len(given[0][0][0])} inputs, but X is encoded as "
            f"{shape[0]}. If they are meant for X as it is, use preprocess=None"
        )
    seeds = (derive_seed(seed, "weights", member) for member in range(recipe.n_networks))
    return [
        Start(partial(new_net, recipe, shape, n_outputs, own_seed, layers, output_bias))
        for own_seed, layers in zip(seeds, cycle(given))
    ]


def warm_starts(recipe: Recipe, shape: tuple[int, ...], previous: Model, part: int) -> list[Start]:
    """From the networks of one of the last fit's recipes."""
    members = previous.members(part)
    before = previous.recipes[part].changed(n_networks=len(members))
    for name in ("hidden_layer_sizes", "activation", "n_networks"):
        if (now := getattr(recipe, name)) != getattr(before, name):
            raise ValueError(
                f"{name}={now!r} is not allowed when training goes on: the model has {getattr(before, name)}"
            )
    # The optimiser's state is in the engine's own terms, which these settings define.
    terms = [(r.engine, r.solver, r.scaling, r.rates if r.scaling == "classic" else None) for r in (recipe, before)]
    return [
        Start(
            partial(net_from_arrays, recipe, shape, previous.targets.n_outputs, previous.networks[member].arrays()),
            previous.states[member] if terms[0] == terms[1] else None,
            previous.n_epochs(member),
            member,
        )
        for member in members
    ]
