"""Training steps in PyTorch. In a process group, each rank takes its share of every batch."""

import copy
from collections.abc import Callable
from functools import wraps

import numpy as np
import torch
from torch import Tensor, nn

import thinned.torch as tt
from thinned._support import distributed
from thinned._support.files import prefixed, under
from thinned._support.seeds import derive_seed
from thinned._support.types import Arrays, Doubles, Floats, Matrix, RowNumbers
from thinned.engines.base import Examples
from thinned.engines.pytorch.augmentation import augmented
from thinned.engines.pytorch.devices import CPU, find_device, has_bfloat16, own_global_state, reseed, to_tensor
from thinned.engines.pytorch.net import ModuleNet, batches, run_module, to_arrays, weight_layers
from thinned.engines.pytorch.noise import Thinner
from thinned.engines.pytorch.probes import output_parameters
from thinned.engines.pytorch.stack import Stack
from thinned.nets.convnet import ConvNet
from thinned.nets.network import Net, Network
from thinned.settings import Recipe

_MOST_ON_DEVICE = 2**32  # bytes of data; more than that goes over batch by batch


def _own_share(n_rows: int) -> slice:
    rank, n_ranks = distributed.rank(), distributed.n_ranks()
    return slice(n_rows * rank // n_ranks, n_rows * (rank + 1) // n_ranks)


def _summed_over_ranks(tensor: Tensor) -> Tensor:
    if distributed.n_ranks() > 1:
        torch.distributed.all_reduce(tensor)
    return tensor


def _output_layers(module: nn.Module, data: Examples) -> list[str]:
    """Patterns for the layers that make the output, whatever the order in which they were declared."""
    last = output_parameters(module, to_tensor(data.X[np.array([0, len(data) - 1])], CPU))
    return [name or "*" for name, layer in weight_layers(module).items() if not last.isdisjoint(layer.parameters())]


def _isolated[T](method: Callable[..., T]) -> Callable[..., T]:
    """Keep to the engine's threads even when copying, and leave the caller's modes: inference tensors cannot learn."""

    @wraps(method)
    def isolated(engine: TorchEngine, *arguments: object) -> T:
        with own_global_state(engine._device, engine._n_threads), torch.inference_mode(False), torch.enable_grad():
            return method(engine, *arguments)

    return isolated


class TorchEngine:
    def __init__(self, recipe: Recipe, data: Examples, start: Network | ModuleNet, seed: int, n_threads: int) -> None:
        self._recipe, self._seed, self._n_threads = recipe, seed, n_threads
        self._step = 0
        self._device = find_device(recipe.device)
        self._is_classic = recipe.scaling == "classic"
        self._resident: dict[Examples, list[Tensor | Matrix]] = {}
        self._frozen = start.frozen if isinstance(start, ModuleNet) else ()
        self._set_up(recipe, data, start)

    @_isolated
    def _set_up(self, recipe: Recipe, data: Examples, start: Network | ModuleNet) -> None:
        self._module = Stack.of_network(start) if isinstance(start, Network) else copy.deepcopy(start.module)
        if not isinstance(self._module, Stack) and (self._is_classic or recipe.noise == "gaussian"):
            raise ValueError(
                "scaling and noise are not allowed with your own network: use thinned.torch's layers in it"
            )
        output_layers = _output_layers(self._module, data) if recipe.max_norm else []
        self._module.to(self._device)
        self._in_bfloat16 = isinstance(recipe.network, ConvNet) and has_bfloat16(self._device)
        if isinstance(recipe.network, ConvNet):
            self._module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._apply_test_gains(self._module, power=-1)
        self._optimizer = self._make_optimizer(output_layers)
        self._trained: nn.Module = self._module
        if distributed.n_ranks() > 1:
            self._trained = nn.parallel.DistributedDataParallel(self._module)

    @_isolated
    def train(self, data: Examples, rows: RowNumbers, rate_factors: Doubles) -> float:
        recipe, size = self._recipe, self._recipe.batch_size
        total = torch.zeros((), device=self._device)
        order = to_tensor(np.append(rows, [0, len(data) - 1]), self._device)  # two spare rows, to fill a short batch
        self._module.train()
        for name in self._frozen:
            self._module.get_submodule(name).training = False
        for first, factor in zip(range(0, len(rows), size), rate_factors.tolist(), strict=True):
            batch = order[first : min(first + size, len(rows))]
            share = _own_share(len(batch))
            n_own = share.stop - share.start
            # Rows of no weight make up at least two: every rank must step, and batch normalisation needs them.
            X, targets, weights = self._batch(data, torch.cat([batch[share], order[len(rows) + n_own :]]))
            if recipe.augment:
                X = augmented(X, recipe.augment, derive_seed(self._seed, "augment", self._step), share.start)
            if not isinstance(recipe.network, ConvNet | None):  # it may have dropout of its own
                reseed(self._device, derive_seed(self._seed, f"rank {distributed.rank()}", self._step))
            thin = Thinner(recipe, self._seed, self._step, share.start, self._is_classic)
            with self._precision():
                outputs = run_module(self._trained, X, thin)
            loss = (data.loss.torch_row_losses(outputs.float(), targets) * weights)[:n_own].sum()
            self._optimizer.zero_grad()
            (loss * (distributed.n_ranks() / len(batch))).backward()  # the ranks' gradients are averaged
            for group in self._optimizer.param_groups:
                group["lr"] = group["peak_lr"] * factor
            self._optimizer.step()
            total += loss.detach()
            self._step += 1
        for buffer in self._module.buffers() if distributed.n_ranks() > 1 else ():
            torch.distributed.broadcast(buffer, 0)
        return _summed_over_ranks(total).item() / len(rows)

    @_isolated
    @torch.no_grad()
    def outputs(self, data: Examples, rows: RowNumbers) -> Floats:
        outputs = torch.zeros(len(rows), data.n_outputs, device=self._device)
        share = _own_share(len(rows))
        own_rows = to_tensor(rows[share], self._device)
        thin = (lambda layer, x: x * (1 - self._recipe.rates[layer])) if self._is_classic else None
        self._module.eval()
        with self._precision():
            for part in batches(len(own_rows), data.X.shape[1:]) if len(own_rows) else ():
                outputs[share][part] = run_module(self._module, self._batch(data, own_rows[part])[0], thin)
        return _summed_over_ranks(outputs).cpu().numpy()

    @_isolated
    def load(self, network: Network) -> None:
        self._module.load_state_dict(Stack.of_network(network).state_dict())
        self._apply_test_gains(self._module, power=-1)

    @_isolated
    def network(self) -> Net:
        recipe, module = self._recipe, copy.deepcopy(self._module).cpu().eval()
        self._apply_test_gains(module, power=1)
        net = ModuleNet(module, recipe, frozen=self._frozen)
        if recipe.network is not None:
            return net
        weights = [np.ascontiguousarray(matrix) for matrix in net.weights]
        return Network(weights, net.biases, recipe.activation, recipe.rates, recipe.noise)

    @_isolated
    def state(self) -> Arrays:
        state: Arrays = {"seed": np.array(self._seed, np.uint64), "step": np.array(self._step, np.uint64)}
        for index, moments in self._optimizer.state_dict()["state"].items():
            state |= prefixed(f"moments.{index}", to_arrays(moments))
        return state | prefixed("module", to_arrays(self._module.state_dict()))

    @_isolated
    def restore(self, state: Arrays) -> None:
        self._seed, self._step = int(state["seed"]), int(state["step"])
        self._module.load_state_dict({name: torch.tensor(array) for name, array in under("module", state).items()})
        parameters = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        for index, parameter in enumerate(parameters):
            for name, array in under(f"moments.{index}", state).items():
                # A fused optimiser needs a float32 step, and the moments laid out in memory like their parameter.
                like = parameter.new_empty((), dtype=torch.float32) if name == "step" else torch.empty_like(parameter)
                self._optimizer.state[parameter][name] = like.copy_(torch.tensor(array))

    def _precision(self) -> torch.autocast:
        # Cast weights would stay cached until the outermost autocast ends, and so miss the steps in between.
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self._in_bfloat16, cache_enabled=False)

    def _batch(self, data: Examples, rows: Tensor) -> list[Tensor]:
        """Inputs, targets and weights. Arrays move to an accelerator once, and stay."""
        if data not in self._resident:
            self._resident[data] = [self._moved_if_it_fits(part) for part in (data.X, data.targets, data.weights)]
        return [
            part[rows] if isinstance(part, Tensor) else to_tensor(part[rows.cpu().numpy()], self._device)
            for part in self._resident[data]
        ]

    def _moved_if_it_fits(self, part: Matrix) -> Tensor | Matrix:
        fits = self._device.type != "cpu" and isinstance(part, np.ndarray) and part.nbytes < _MOST_ON_DEVICE
        return to_tensor(part, self._device) if fits else part

    @torch.no_grad()
    def _apply_test_gains(self, module: nn.Module, power: int) -> None:
        if self._is_classic:
            for layer, rate in zip(weight_layers(module).values(), self._recipe.rates, strict=True):
                layer.weight.mul_((1 - rate) ** power)

    def _make_optimizer(self, output_layers: list[str]) -> torch.optim.Optimizer:
        recipe, module = self._recipe, self._module
        parts = module.parts() if isinstance(module, Stack) else [module]
        groups = [
            group | {"lr": rate, "peak_lr": rate}
            for part, rate in zip(parts, recipe.learning_rate_init, strict=True)
            for group in tt.param_groups(part, recipe.weight_decay)
            if group["params"]
        ]
        fused = self._device.type in ("cpu", "cuda")
        is_ours = isinstance(recipe.network, ConvNet | None)
        optimizer: torch.optim.Optimizer
        if recipe.solver == "adam":
            optimizer = torch.optim.AdamW(groups, betas=(recipe.momentum, recipe.beta_2), fused=fused)
        else:  # SGD's own weight_decay is an L2 penalty, so ours goes under another name
            renamed = [group | {"decoupled": group["weight_decay"], "weight_decay": 0} for group in groups]
            # The fused step fails on a parameter whose first gradient comes later than the others'.
            optimizer = torch.optim.SGD(renamed, momentum=recipe.momentum, fused=fused and is_ours)
        if recipe.l2 or recipe.l1 or recipe.max_norm:
            tt.regularize(module, optimizer, recipe.l2, recipe.l1, recipe.max_norm, max_norm_exclude=output_layers)
        if recipe.solver == "sgd" and recipe.weight_decay:
            optimizer.register_step_pre_hook(_decay)  # after the hook that adds L2's gradient
        return optimizer


@torch.no_grad()
def _decay(optimizer: torch.optim.Optimizer, *_: object) -> None:
    for group in optimizer.param_groups:
        for parameter in group["params"] if group["decoupled"] else ():
            if parameter.grad is not None:  # as in AdamW
                parameter *= 1 - group["lr"] * group["decoupled"]
