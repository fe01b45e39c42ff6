"""Monte-Carlo dropout: predictions from many thinned networks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from thinned.torch.places import find_rates
from thinned.torch.weights import is_normalization


class Moments(NamedTuple):
    mean: Tensor
    std: Tensor


@contextmanager
def mc_dropout(module: nn.Module) -> Iterator[nn.Module]:
    """Within the block, every kind of dropout in `module` is on and normalisation uses its stored statistics.

    Modes and buffers are as before afterwards. A module with no active dropout is an error.
    """
    with ExitStack() as undo:
        if not any(rate.value > 0 for rate in find_rates(module).values()):
            _require_functional_dropout(module, undo)
        # Switching on the dropout layers alone would miss F.dropout(training=self.training), recurrent
        # layers, and attention, whose fast path for evaluation skips its dropout layers altogether.
        for layer in module.modules():
            undo.callback(setattr, layer, "training", layer.training)
            layer.training = not keeps_statistics(layer)
            if layer.training:
                for name, buffer in list(layer.named_buffers(recurse=False)):
                    undo.callback(setattr, layer, name, buffer)
                    setattr(layer, name, buffer.clone())
        yield module


def mc_moments(
    module: nn.Module,
    /,
    *args: Any,
    n_samples: int = 50,
    transform: Callable[[Any], Tensor] | None = None,
    **kwargs: Any,
) -> Moments:
    """The mean and sample standard deviation of `transform(module(*args, **kwargs))` under `mc_dropout`.

    Memory does not grow with `n_samples`. The results are at least float32, and carry no gradient.
    """
    if not (isinstance(n_samples, Integral) and n_samples >= 2):
        raise ValueError(f"n_samples must be an integer, 2 or above, got {n_samples!r}")
    mean = squares = torch.zeros((), device="cpu")
    with torch.no_grad(), mc_dropout(module):
        for count in range(1, n_samples + 1):  # Welford's update, which keeps a small spread on a large mean
            output = module(*args, **kwargs)
            sample = output if transform is None else transform(output)
            if not isinstance(sample, Tensor):
                raise TypeError(f"a sample must be a tensor, got {type(sample).__name__}; pass a transform to pick one")
            sample = sample.to(torch.promote_types(sample.dtype, torch.float32))
            deviation = sample - mean
            mean = mean + deviation / count
            squares = squares + deviation * (sample - mean)
    return Moments(mean, (squares / (n_samples - 1)).sqrt())


def keeps_statistics(layer: nn.Module) -> bool:
    names = [name for name, _ in layer.named_buffers(recurse=False)]
    return any(is_normalization(layer) or name.startswith(("running_", "moving_")) for name in names)


def _require_functional_dropout(module: nn.Module, undo: ExitStack) -> None:
    """With no rate in sight, only custom code can drop anything: see whether its first call draws random numbers."""
    error = ValueError(
        f"module must have dropout at a rate above 0, but this {type(module).__name__} has none, "
        "so every sample would be the same"
    )
    # Classes elsewhere in torch.nn may stand in for the user's own, as that of a parametrised layer does.
    if all(type(layer).__module__.startswith("torch.nn.modules.") for layer in module.modules()):
        raise error
    before: list[Tensor] = []

    def remember(*_: object) -> None:
        before[:] = _generator_states(module)

    def compare(*_: object) -> None:
        if all(map(torch.equal, before, _generator_states(module))):
            raise error
        hooks.close()

    hooks = undo.enter_context(ExitStack())
    hooks.enter_context(module.register_forward_pre_hook(remember))
    hooks.enter_context(module.register_forward_hook(compare))


def _generator_states(module: nn.Module) -> list[Tensor]:
    devices = {tensor.device for tensor in chain(module.parameters(), module.buffers()) if not tensor.is_cpu}
    others = (torch.get_device_module(device).get_rng_state(device) for device in sorted(devices, key=str))
    return [torch.get_rng_state(), *others]
