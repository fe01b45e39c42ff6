"""What a user's module takes, and which of its layers make its output, found by running it on two made-up rows."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from thinned.engines.pytorch.devices import CPU, own_global_state, reseed

RowShape = tuple[int, ...]
ModuleFactory = Callable[[RowShape, int], object]

_LOOKUPS = (nn.Embedding, nn.EmbeddingBag)
_CHANNELS_FIRST = (nn.modules.conv._ConvNd, nn.modules.batchnorm._NormBase, nn.GroupNorm)
_CHANNELS_LAST = (nn.Linear, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention, nn.LayerNorm)
_WEIGHT_OPERATION = re.compile(r"linear|matmul|conv(_transpose)?[123]d")


@contextmanager
def building(network: ModuleFactory, shape: RowShape, n_outputs: int, seed: int = 0) -> Iterator[nn.Module]:
    """A new module on the CPU. Within the block, running it leaves the global generator alone."""
    with own_global_state(CPU, torch.get_num_threads()), CPU:  # another default device would draw unseeded weights
        reseed(CPU, seed)
        module = network(shape, n_outputs)
        if not isinstance(module, nn.Module):
            raise ValueError(f"network must return a torch.nn.Module, but returned a {type(module).__name__}")
        yield module.cpu()


@torch.no_grad()
def sample_output(module: nn.Module, shape: RowShape) -> Tensor:
    """For two rows of numbers or, if the module refuses those, of ids."""
    try:
        return module(torch.zeros(2, *shape, dtype=torch.float32))
    except Exception:
        if not any(isinstance(layer, _LOOKUPS) for layer in module.modules()) and not _runs(module, shape, torch.int64):
            raise
    return module(_filled(shape, torch.int64))


def id_type(network: ModuleFactory, shape: RowShape, n_outputs: int) -> str | None:
    """The type in which the module takes whole numbers as ids. None if it takes them as amounts."""
    # The function may rightly fail here, if it is written for the shape that an encoded table has.
    with suppress(Exception), building(network, shape, n_outputs) as module:
        module.eval()
        takes_ints, takes_floats = (_runs(module, shape, dtype) for dtype in (torch.int64, torch.float32))
        dtype = torch.float32 if takes_floats and not takes_ints else torch.int64
        # What an embedding of positions looks up is the same for any input.
        for_zeros, for_ones = (
            [ids.tolist() for _, ids in _layer_inputs(module, _LOOKUPS, _filled(shape, dtype, value))]
            for value in (0, 1)
        )
        if for_zeros != for_ones or (takes_ints and not takes_floats):
            return str(dtype).removeprefix("torch.")
    return None


def count_channels(network: ModuleFactory, shape: RowShape, n_outputs: int) -> int | None:
    """How many channels or features the first layer to run takes, if it is of a known kind."""
    with building(network, shape, n_outputs) as module:
        calls = _layer_inputs(module.eval(), _CHANNELS_FIRST + _CHANNELS_LAST, _filled(shape, torch.float32))
    if not calls:
        return None
    layer, x = calls[0]
    return x.shape[1 if isinstance(layer, _CHANNELS_FIRST) else -1]


def output_parameters(module: nn.Module, x: Tensor) -> set[Tensor]:
    """The trainable parameters that act on the output with no further layer of weights in between."""
    with _DetachingLayerInputs():
        waiting = [module(x).grad_fn]
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}


class _DetachingLayerInputs(TorchFunctionMode):
    """Cuts the graph of gradients below each layer of weights, be it a module or a call to a function."""

    def __torch_function__(self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None) -> object:
        if args and _WEIGHT_OPERATION.fullmatch(getattr(func, "__name__", "")):
            args = (args[0].detach(), *args[1:])
        return func(*args, **kwargs or {})


def _filled(shape: RowShape, dtype: torch.dtype, value: int = 1) -> Tensor:
    """Ones by default, since an id of zero is often padding."""
    return torch.full((2, *shape), value, dtype=dtype)


@torch.no_grad()
def _runs(module: nn.Module, shape: RowShape, dtype: torch.dtype) -> bool:
    with suppress(Exception):
        module(_filled(shape, dtype))
        return True
    return False


@torch.no_grad()
def _layer_inputs(module: nn.Module, kinds: tuple[type, ...], x: Tensor) -> list[tuple[nn.Module, Tensor]]:
    """Each call to a layer of those kinds, with its input, as far as the module gets on x."""
    calls = []

    def record(layer: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        first = (*args, *kwargs.values())[0]
        calls.append((layer, first.data))  # also that of a packed sequence

    with ExitStack() as hooks, suppress(Exception):  # a fault of the module's own shows when training begins
        for layer in module.modules():
            if isinstance(layer, kinds):
                hooks.enter_context(layer.register_forward_pre_hook(record, with_kwargs=True))
        module(x)
    return calls
