"""A fitted net that needs PyTorch: a ConvNet, a pretrained net that learns, or a user's own module."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

import thinned.torch as tt
from thinned._support.files import under
from thinned._support.types import Arrays, Floats, Inputs, Matrix
from thinned.engines.pytorch.devices import CPU, device_or_cpu, own_global_state, reseed, to_tensor
from thinned.engines.pytorch.noise import Thinner
from thinned.engines.pytorch.probes import building, sample_output
from thinned.engines.pytorch.stack import Noise, Stack
from thinned.nets.convnet import ConvNet
from thinned.nets.pretrained import Described
from thinned.settings import Recipe
from thinned.torch.monte_carlo import keeps_statistics
from thinned.torch.places import find_rates

_BATCH_VALUES, _MOST_ROWS = 2**19, 1024


def weight_layers(module: nn.Module) -> dict[str, nn.Linear | _ConvNd]:
    return {name: layer for name, layer in module.named_modules() if isinstance(layer, nn.Linear | _ConvNd)}


def run_module(module: nn.Module, x: Tensor, thin: Noise | None) -> Tensor:
    """A user's module gets the noise on its inputs; the rest of its dropout is its own."""
    if isinstance(getattr(module, "module", module), Stack):
        return module(x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x, thin)
    return module(thin(0, x) if thin else x)


def batches(n_rows: int, row_shape: tuple[int, ...]) -> Iterator[slice]:
    size = min(max(_BATCH_VALUES // math.prod(row_shape), 16), _MOST_ROWS)
    return (slice(start, start + size) for start in range(0, max(n_rows, 1), size))


def to_arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in tensors.items()}


def _frozen_layers(module: nn.Module) -> tuple[str, ...]:
    """The layers that must stay in evaluation mode, judged by how the module's author left them.

    That mode alone tells too little, as pretrained models often arrive in it. So these are the layers of any part that
    has nothing to train, and those with statistics, unless the whole module is in that mode.
    """
    in_frozen_parts: set[nn.Module] = set()
    for part in module.modules():
        trainable = [parameter.requires_grad for parameter in part.parameters()]
        if trainable and not any(trainable):
            in_frozen_parts.update(part.modules())
    return tuple(
        name
        for name, layer in module.named_modules()
        if not layer.training and (layer in in_frozen_parts or (module.training and keeps_statistics(layer)))
    )


def _set_rate(module: nn.Module, rate: float, frozen: tuple[str, ...]) -> None:
    """Apply the estimator's `dropout` to a user's module."""
    owners = {found.owner for found in find_rates(module).values() if not found.is_stochastic_depth}
    if rate and owners <= set(map(module.get_submodule, frozen)):
        raise ValueError(f"dropout={rate:g} cannot act: the network has no dropout layer or rate that is not frozen")
    if owners:
        tt.set_dropout(module, rate)


@dataclass(frozen=True, eq=False)
class ModuleNet:
    """`module` is on the CPU and in evaluation mode, with its weights as used to predict."""

    module: nn.Module
    recipe: Recipe
    encode: Callable[[Inputs], Matrix] | None = None
    frozen: tuple[str, ...] = ()  # the layers that stay in evaluation mode during training

    def __reduce__(self) -> tuple[type, tuple]:
        """Without the copy on the device, so that a pickle loads anywhere."""
        return ModuleNet, (self.module, self.recipe, self.encode, self.frozen)

    @classmethod
    def new(cls, recipe: Recipe, input_shape: tuple[int, ...], n_outputs: int, seed: int) -> ModuleNet:
        if isinstance(recipe.network, ConvNet):
            stack = Stack.of_convnet(recipe.network, recipe.activation, input_shape, n_outputs).to_empty(device=CPU)
            stack.randomize(seed)
            return cls(stack.eval(), recipe)
        if isinstance(recipe.network, Described):
            from thinned.engines.pytorch.backbone import fetch

            return cls(Stack.of_backbone(fetch(recipe.network)[1], recipe.network.n_features, n_outputs).eval(), recipe)
        with building(recipe.network, input_shape, n_outputs, seed) as module:
            frozen = _frozen_layers(module)
            found = tuple(sample_output(module.eval(), input_shape).shape)  # this also gives lazy layers their shapes
        if found != (2, n_outputs):
            raise ValueError(f"network must give outputs of shape (rows, {n_outputs}), but gave {found} for 2 rows")
        for rate in recipe.dropout:
            _set_rate(module, rate, frozen)
        return cls(tt.accelerate(module), recipe, frozen=frozen)

    @classmethod
    def from_arrays(cls, recipe: Recipe, input_shape: tuple[int, ...], n_outputs: int, arrays: Arrays) -> ModuleNet:
        if isinstance(recipe.network, ConvNet):  # no memory is taken on the word of a file
            net = cls(Stack.of_convnet(recipe.network, recipe.activation, input_shape, n_outputs).eval(), recipe)
        elif isinstance(recipe.network, Described):
            from thinned.engines.pytorch.backbone import rebuild

            backbone = rebuild(recipe.network, under("layers.0", arrays))
            net = cls(Stack.of_backbone(backbone, recipe.network.n_features, n_outputs).eval(), recipe)
        else:
            net = cls.new(recipe, input_shape, n_outputs, 0)
        tensors = {name: torch.from_numpy(np.array(array)) for name, array in arrays.items()}
        try:
            net.module.load_state_dict(tensors, assign=isinstance(net.module, Stack))
        except RuntimeError as error:
            raise ValueError(f"the weights do not fit the network: {' '.join(str(error).split())}") from None
        return net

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
        return self._pass(self._on_device, X, n_threads, None)

    def samples(self, X: Matrix, seeds: Iterable[int], n_threads: int = 1) -> Iterator[Floats]:
        module = self._on_device
        if not isinstance(module, Stack):
            module = copy.deepcopy(module)
            for layer in module.modules():
                if isinstance(layer, tt.Dropout) and type(layer) in (tt.Dropout, tt.GaussianDropout):
                    layer.shared_axes = (0, *np.atleast_1d(layer.shared_axes).astype(int).tolist())
        return (self._pass(module, X, n_threads, seed) for seed in seeds)

    def activations(self, X: Inputs, layer: int) -> Floats:
        """What enters the next layer of weights, flattened, with dropout off. Layer 0 is the first hidden one."""
        module = copy.deepcopy(self._on_device)
        seen = []
        above = list(weight_layers(module).values())[1:]
        if not -len(above) <= layer < len(above):
            raise ValueError(f"layer={layer!r} is out of range: the net has {len(above)} hidden layers, counted from 0")
        above[layer].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1).cpu().numpy()))
        self._pass(module, self.encode(X) if self.encode else X, torch.get_num_threads(), None)
        return np.concatenate(seen)

    @cached_property
    def _device(self) -> torch.device:
        return device_or_cpu(self.recipe.device)

    @cached_property
    def _on_device(self) -> nn.Module:
        return self.module if self._device == CPU else copy.deepcopy(self.module).to(self._device)

    @torch.no_grad()
    def _pass(self, module: nn.Module, X: Matrix, n_threads: int, seed: int | None) -> Floats:
        device = self._device
        thin = None if seed is None else Thinner(self.recipe, seed, step=0, first_example=None)
        parts = []
        has_own_dropout = seed is not None and any(rate.value for rate in find_rates(module).values())
        with own_global_state(device, n_threads), tt.mc_dropout(module) if has_own_dropout else nullcontext():
            for rows in batches(X.shape[0], X.shape[1:]):
                if seed is not None:
                    reseed(device, seed)
                parts.append(run_module(module, to_tensor(X[rows], device), thin).float())
        return torch.cat(parts).cpu().numpy()
