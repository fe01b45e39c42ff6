"""A fitted net that needs PyTorch: a ConvNet, or a user's own module."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import thinned.torch as tt
from thinned.convnet import ConvNet
from thinned.engines.torch.devices import borrowed, find_device, reseed, to_tensor
from thinned.engines.torch.stack import Stack, Thinner, thinner
from thinned.files import Arrays
from thinned.kernels.layout import Floats
from thinned.kernels.rows import Matrix
from thinned.recipe import Recipe
from thinned.torch.places import find_rates

_CPU = torch.device("cpu")
_BATCH_VALUES, _MOST_ROWS = 2**19, 1024


def weight_layers(module: nn.Module) -> dict[str, Any]:
    return {
        name: layer for name, layer in module.named_modules() if isinstance(layer, nn.Linear | nn.modules.conv._ConvNd)
    }


def apply(module: nn.Module, x: Tensor, thin: Thinner | None) -> Tensor:
    """A user's module gets the noise on its inputs; the rest of its dropout is its own."""
    if isinstance(getattr(module, "module", module), Stack):
        return module(x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x, thin)
    return module(thin(0, x) if thin else x)


def batches(n_rows: int, row_shape: tuple[int, ...]) -> Iterator[slice]:
    size = min(max(_BATCH_VALUES // math.prod(row_shape), 16), _MOST_ROWS)
    return (slice(start, start + size) for start in range(0, max(n_rows, 1), size))


def to_arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in tensors.items()}


@dataclass(frozen=True, eq=False)
class ModuleNet:
    """`module` is in evaluation mode, with its weights as used to predict."""

    module: nn.Module
    recipe: Recipe
    encode: Callable[[Any], Matrix] | None = None

    @classmethod
    def new(cls, recipe: Recipe, input_shape: tuple[int, ...], n_outputs: int, seed: int) -> "ModuleNet":
        if isinstance(recipe.network, ConvNet):
            stack = Stack.of_convnet(recipe.network, recipe.activation, input_shape, n_outputs).to_empty(device=_CPU)
            stack.randomize(seed)
            return cls(stack.eval(), recipe)
        with borrowed(_CPU, torch.get_num_threads()), _CPU:  # another default device would draw unseeded weights
            reseed(_CPU, seed)
            module = recipe.network(input_shape, n_outputs)
            if not isinstance(module, nn.Module):
                raise ValueError(f"network must return a torch.nn.Module, but returned a {type(module).__name__}")
            with torch.no_grad():  # this also gives lazy layers their shapes
                found = tuple(module.cpu().eval()(torch.zeros(2, *input_shape, dtype=torch.float32)).shape)
        if found != (2, n_outputs):
            raise ValueError(f"network must give outputs of shape (rows, {n_outputs}), but gave {found} for 2 rows")
        for rate in recipe.dropout:
            if rate or find_rates(module):
                tt.set_dropout(module, rate)
        return cls(tt.accelerate(module), recipe)

    @classmethod
    def from_arrays(cls, recipe: Recipe, input_shape: tuple[int, ...], n_outputs: int, arrays: Arrays) -> "ModuleNet":
        if isinstance(recipe.network, ConvNet):  # no memory is taken on the word of a file
            module: nn.Module = Stack.of_convnet(recipe.network, recipe.activation, input_shape, n_outputs).eval()
        else:
            module = cls.new(recipe, input_shape, n_outputs, 0).module
        try:
            module.load_state_dict(
                {name: torch.from_numpy(np.array(a)) for name, a in arrays.items()}, assign=isinstance(module, Stack)
            )
        except RuntimeError as error:
            raise ValueError(f"the weights do not fit the network: {' '.join(str(error).split())}") from None
        return cls(module, recipe)

    @property
    def weights(self) -> list[Floats]:
        """Dense layers' as (inputs, outputs); convolutions' as PyTorch has them."""
        arrays = to_arrays({name: layer.weight for name, layer in weight_layers(self.module).items()})
        return [array.T if array.ndim == 2 else array for array in arrays.values()]

    @property
    def biases(self) -> list[Floats]:
        layers = weight_layers(self.module).items()
        return list(to_arrays({name: layer.bias for name, layer in layers if layer.bias is not None}).values())

    def arrays(self) -> Arrays:
        return to_arrays(self.module.state_dict())

    def outputs(self, X: Matrix, n_threads: int = 1) -> Floats:
        return self._pass(self.module, X, n_threads, None)

    def samples(self, X: Matrix, seeds: Iterable[int], n_threads: int = 1) -> Iterator[Floats]:
        module: Any = self.module
        if not isinstance(module, Stack):
            module = copy.deepcopy(module)
            for layer in module.modules():
                if type(layer) in (tt.Dropout, tt.GaussianDropout):
                    layer.shared_axes = (0, *np.atleast_1d(layer.shared_axes).astype(int).tolist())
        return (self._pass(module, X, n_threads, seed) for seed in seeds)

    def activations(self, X: Any, layer: int) -> Floats:
        """What enters the next layer of weights, flattened, with dropout off. Layer 0 is the first hidden one."""
        module, seen = copy.deepcopy(self.module), []
        above = list(weight_layers(module).values())[1:]
        if not -len(above) <= layer < len(above):
            raise ValueError(f"layer={layer!r} is out of range: the net has {len(above)} hidden layers, counted from 0")
        above[layer].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1).cpu().numpy()))
        self._pass(module, self.encode(X) if self.encode else X, torch.get_num_threads(), None)
        return np.concatenate(seen)

    @torch.no_grad()
    def _pass(self, module: nn.Module, X: Matrix, n_threads: int, seed: int | None) -> Floats:
        try:
            device = find_device(self.recipe.device)
        except ValueError:  # trained on a GPU, and loaded where there is none
            device = _CPU
        thin, parts = None if seed is None else thinner(self.recipe, seed, 0, None), []
        has_own_dropout = seed is not None and any(rate.value for rate in find_rates(module).values())
        with borrowed(device, n_threads), tt.mc_dropout(module) if has_own_dropout else nullcontext():
            module.to(device)
            for rows in batches(X.shape[0], X.shape[1:]):
                if seed is not None:
                    reseed(device, seed)
                parts.append(apply(module, to_tensor(X[rows], device), thin).float())
        return torch.cat(parts).cpu().numpy()
