"""Monte-Carlo dropout: predictions from many thinned networks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor, nn

from thinned.torch.places import find_rates
from thinned.torch.weights import is_normalization


class Moments(NamedTuple):
    """What `mc_moments` returns: a named tuple of two tensors, each with the shape of one sample.

    Attributes
    ----------
    mean : Tensor
        The mean of the samples.
    std : Tensor
        Their standard deviation, with n - 1 as the divisor.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import Dropout, mc_moments
    >>> mean, std = mc_moments(Dropout(0.5), torch.zeros(2))
    >>> std
    tensor([0., 0.])
    """

    mean: Tensor
    std: Tensor


@contextmanager
def mc_dropout(module: nn.Module) -> Iterator[nn.Module]:
    """Within the block, every kind of dropout in `module` is on and normalisation uses its stored statistics.

    Modes and buffers are as before afterwards.

    Parameters
    ----------
    module : torch.nn.Module
        The model to sample from.

    Yields
    ------
    torch.nn.Module
        `module` itself.

    Raises
    ------
    ValueError
        If the module has no dropout at a rate above 0.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import mc_dropout
    >>> model, x = torch.nn.Dropout(0.5).eval(), torch.ones(100)
    >>> with mc_dropout(model):
    ...     torch.equal(model(x), model(x))
    False
    >>> model.training
    False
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
    *args: object,
    n_samples: int = 50,
    transform: Callable[..., Tensor] | None = None,
    **kwargs: object,
) -> Moments:
    """The mean and standard deviation of a module's output under `mc_dropout`.

    Parameters
    ----------
    module : torch.nn.Module
        The model to sample from.
    *args : object
        Passed to `module`.
    n_samples : int, default=50
        The number of forward passes, at least 2. Memory does not grow with it.
    transform : callable, default=None
        Turns the module's output into the tensor to average, such as probabilities. None takes the output itself.
    **kwargs : object
        Passed to `module`.

    Returns
    -------
    Moments
        `mean` and `std`, each with the shape of one sample. They are at least float32, and carry no gradient.

    Examples
    --------
    >>> import torch
    >>> from torch import nn
    >>> from thinned.torch import mc_moments
    >>> model = nn.Sequential(nn.Linear(4, 16), nn.Dropout(0.5), nn.Linear(16, 3))
    >>> mean, std = mc_moments(model, torch.ones(5, 4), transform=lambda logits: logits.softmax(-1))
    >>> std.shape
    torch.Size([5, 3])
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
        if all(map(torch.equal, before, _generator_states(module), strict=True)):
            raise error
        hooks.close()

    hooks = undo.enter_context(ExitStack())
    hooks.enter_context(module.register_forward_pre_hook(remember))
    hooks.enter_context(module.register_forward_hook(compare))


def _generator_states(module: nn.Module) -> list[Tensor]:
    devices = {tensor.device for tensor in chain(module.parameters(), module.buffers()) if not tensor.is_cpu}
    others = (torch.get_device_module(device).get_rng_state(device) for device in sorted(devices, key=str))
    return [torch.get_rng_state(), *others]
