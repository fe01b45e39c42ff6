"""L2, L1 and max-norm for any model and optimiser, through the optimiser's step hooks."""

import math
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from thinned.torch.patterns import Patterns, select
from thinned.torch.weights import WEIGHT_ROLES, Entry, ParamGroup, by_unit, check_strength, classify

Closure = Callable[[], Tensor | float | None]  # computes the loss and its gradients
_RUNS_HOOKS = Optimizer.profile_hook_step(print).__code__  # of the wrapper that PyTorch puts around each `step`
_in_force: WeakSet[Regularizer] = WeakSet()


def regularize(
    module: nn.Module,
    optimizer: Optimizer,
    l2: float = 0.0,
    l1: float = 0.0,
    max_norm: float | None = None,
    *,
    exclude: Patterns = (),
    max_norm_exclude: Patterns = (),
) -> Regularizer:
    """Make each `optimizer.step()` regularise the weights of `module`, until the result's `remove()`.

    Parameters
    ----------
    module : torch.nn.Module
        The model. Its biases and normalisation parameters are left alone.
    optimizer : torch.optim.Optimizer
        Any optimiser that holds parameters of `module`.
    l2 : float, default=0.0
        λ in loss + λ‖W‖², so the gradient gains 2λW.
    l1 : float, default=0.0
        λ in loss + λ‖W‖₁. Under SGD, Adam and AdamW it is a proximal step, and weights reach exactly zero. Under
        other optimisers the gradient gains λ sign(W), and weights only come near zero.
    max_norm : float, default=None
        After each step, each unit's incoming weights lie in the L2 ball of this radius. None sets no limit.
    exclude : str or iterable of str, default=()
        Shell-style patterns for further parameters or modules to leave alone. `summary` lists the names.
    max_norm_exclude : str or iterable of str, default=()
        Patterns for those to leave out of `max_norm` only, such as the output layer.

    Returns
    -------
    Regularizer
        The hooks that were installed on `optimizer`.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import regularize
    >>> model = torch.nn.Linear(100, 2)
    >>> optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    >>> regularizer = regularize(model, optimizer, l2=1e-4, max_norm=0.25)
    >>> model(torch.ones(100)).sum().backward()
    >>> optimizer.step()
    >>> model.weight.detach().norm(dim=1)
    tensor([0.2500, 0.2500])
    """
    check_strength("l2", l2)
    check_strength("l1", l1)
    if max_norm is not None and not (isinstance(max_norm, Real) and 0 < max_norm < math.inf):
        raise ValueError(f"max_norm must be a finite number above 0, or None, got {max_norm!r}")
    if max_norm is None and max_norm_exclude:
        raise ValueError(f"max_norm_exclude={max_norm_exclude!r} needs a max_norm, got None")
    optimizer = _unwrapped(optimizer)
    entries = classify(module, exclude)
    optimized = {tensor for group in optimizer.param_groups for tensor in group["params"]}
    if not any(entry.tensor in optimized for entry in entries):
        raise ValueError(f"optimizer must hold parameters of module, but has none of this {type(module).__name__}'s")
    weights = [entry for entry in entries if entry.role in WEIGHT_ROLES]
    if not weights and (l2 or l1 or max_norm):
        raise ValueError("module must have a weight to regularise, but has none; summary(module) shows the roles")
    bounded: dict[Tensor, nn.Module] = {} if max_norm is None else _bounded_layers(weights, max_norm_exclude)
    regularizer = Regularizer(optimizer, {entry.tensor for entry in weights}, bounded, l2, l1, max_norm)
    if doubled := [name for earlier in _in_force for name in _shared_penalties(earlier, regularizer)]:
        regularizer.remove()
        raise ValueError(
            f"this optimizer already applies {' and '.join(doubled)} to these weights: "
            "first call remove() on the result of the earlier regularize"
        )
    _in_force.add(regularizer)
    return regularizer


def _unwrapped(optimizer: Optimizer) -> Optimizer:
    """The optimiser that takes the steps. A wrapper, such as Accelerate's, has no groups or hooks of its own."""
    while "param_groups" not in vars(optimizer) and hasattr(optimizer, "optimizer"):
        optimizer = optimizer.optimizer
    return optimizer


def _shared_penalties(first: Regularizer, second: Regularizer) -> list[str]:
    """Those that both would apply to some weight in the same step."""
    if first.optimizer is not second.optimizer or first.weights.isdisjoint(second.weights):
        return []
    shared = [name for name in ("l2", "l1") if getattr(first, name) and getattr(second, name)]
    return shared if first.bounded.keys().isdisjoint(second.bounded) else [*shared, "max_norm"]


def _bounded_layers(weights: list[Entry], exclude: Patterns) -> dict[Tensor, nn.Module]:
    excluded = select("max_norm_exclude", exclude, [name for entry in weights for name in entry.names])
    weights = [entry for entry in weights if excluded.isdisjoint(entry.names)]
    if unknown := [entry.names[0] for entry in weights if entry.layer is None and entry.role == "weight"]:
        warnings.warn(
            f"max_norm skips {', '.join(unknown)}: which axis holds the units is unknown. "
            "List them in max_norm_exclude to accept this.",
            stacklevel=3,
        )
    return {entry.tensor: entry.layer for entry in weights if entry.layer is not None}


@dataclass(eq=False, repr=False)
class Regularizer:
    """The hooks that `regularize` installs. As a context manager, it removes them on exit.

    Nothing here reads a value back from the device.

    Attributes
    ----------
    optimizer : torch.optim.Optimizer
        The optimiser whose steps are regularised.
    weights : set of Tensor
        The parameters that `l2` and `l1` act on.
    bounded : dict of Tensor to torch.nn.Module
        The parameters that `max_norm` acts on, each with its layer.
    l2 : float
        The strength of the L2 penalty. It may be changed between steps.
    l1 : float
        The strength of the L1 penalty. It may be changed between steps.
    max_norm : float or None
        The limit on the norm of each unit's incoming weights.

    Examples
    --------
    >>> import torch
    >>> from thinned.torch import regularize
    >>> model = torch.nn.Linear(4, 2)
    >>> with regularize(model, torch.optim.Adam(model.parameters()), l1=1e-3) as regularizer:
    ...     regularizer.l1 /= 2
    ...     len(regularizer.weights)
    1
    >>> len(regularizer.weights)
    0
    """

    optimizer: Optimizer
    weights: set[Tensor]
    bounded: dict[Tensor, nn.Module]
    l2: float
    l1: float
    max_norm: float | None

    def __post_init__(self) -> None:
        self._proximal = isinstance(self.optimizer, (SGD, Adam, AdamW))
        self._overrides_step = _overrides_step(type(self.optimizer))
        self._before_hook = self.optimizer.register_step_pre_hook(self._before_step)
        self._after_hook = self.optimizer.register_step_post_hook(self._after_step)

    def remove(self) -> None:
        """Stop regularising. Later steps are the optimiser's own."""
        self._before_hook.remove()
        self._after_hook.remove()
        self.weights, self.bounded = set(), {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _stepped(self) -> Iterator[tuple[ParamGroup, Tensor, Tensor]]:
        """The weights that this step moves, with their groups and gradients."""
        for group in self.optimizer.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight in self.weights:
                    yield group, weight, weight.grad

    def _in_inner_step(self) -> bool:
        """PyTorch runs the hooks again when an optimiser calls `super().step()`."""
        if not self._overrides_step:
            return False
        frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code is _RUNS_HOOKS)
        return sum(frame.f_locals["args"][0] is self.optimizer for frame in frames) > 1

    def _before_step(self, _: Optimizer, args: tuple, kwargs: dict) -> tuple[tuple, dict] | None:
        if self._in_inner_step():
            return None
        # A closure makes the gradients afresh, perhaps many times in one step. args[0] is the optimiser.
        if len(args) > 1 and callable(args[1]):
            return (args[0], self._penalized(args[1]), *args[2:]), kwargs
        if kwargs.get("closure") is not None:
            return args, kwargs | {"closure": self._penalized(kwargs["closure"])}
        self._add_penalty_gradients()
        return None

    def _penalized(self, closure: Closure) -> Closure:
        def penalized_closure() -> Tensor | float | None:
            loss = closure()
            self._add_penalty_gradients()
            return None if loss is None else loss + self._penalty()  # a line search compares these values

        return penalized_closure

    @torch.no_grad()
    def _penalty(self) -> Tensor | float:
        return sum(
            _direction(group) * (self.l2 * weight.square().sum() + self.l1 * weight.abs().sum())
            for group, weight, _ in self._stepped()
        )

    @torch.no_grad()
    def _add_penalty_gradients(self) -> None:
        l1 = 0 if self._proximal else self.l1
        if not (self.l2 or l1):
            return
        # GradScaler leaves it to a fused optimiser to divide the gradients by this.
        scale = getattr(self.optimizer, "grad_scale", None)
        for group, weight, gradient in self._stepped():
            sign = _direction(group)
            values = weight.sparse_mask(gradient.coalesce()) if gradient.is_sparse else weight
            if self.l2:
                gradient.add_(values if scale is None else values * scale, alpha=sign * 2 * self.l2)
            if l1:
                gradient.add_(values.sign() if scale is None else values.sign() * scale, alpha=sign * l1)

    @torch.no_grad()
    def _after_step(self, *_: object) -> None:
        if self._in_inner_step():
            return
        overflowed = getattr(self.optimizer, "found_inf", None)  # then a fused optimiser has skipped its step
        for group, weight, _gradient in self._stepped():
            if self.l1 and self._proximal:
                threshold = self.l1 * self._effective_step(group, weight)
                if overflowed is not None:
                    threshold = torch.where(overflowed > 0, 0, threshold)
                weight.sub_(weight.clamp(-threshold, threshold))
            if self.max_norm is not None and weight in self.bounded:
                _limit_norms(*by_unit(self.bounded[weight], weight), self.max_norm)

    def _effective_step(self, group: ParamGroup, weight: Tensor) -> Any:
        """How far a steady gradient of 1 moves each entry of `weight` in a step."""
        if isinstance(self.optimizer, SGD):
            momentum = group["momentum"]
            return group["lr"] * ((1 - group["dampening"]) / (1 - momentum) if momentum else 1)
        state = self.optimizer.state[weight]
        step = state["step"].item() if state["step"].is_cpu else state["step"]
        squares = state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"]
        return group["lr"] / (squares / (1 - group["betas"][1] ** step)).sqrt_().add_(group["eps"])


def _overrides_step(kind: type[Optimizer]) -> bool:
    """Whether one `step` hides another. A wrapper around an inherited one, as in AdamW, does not count."""
    steps = [vars(base)["step"] for base in kind.__mro__ if "step" in vars(base) and base is not Optimizer]
    return len({step.__wrapped__ if step.__code__ is _RUNS_HOOKS else step for step in steps}) > 1


def _direction(group: ParamGroup) -> int:
    """A penalty is subtracted from an objective that is maximised."""
    return -1 if group.get("maximize") else 1


def _limit_norms(weight: Tensor, axes: tuple[int, ...], radius: float) -> None:
    precision = torch.promote_types(weight.dtype, torch.float32)
    norms = torch.linalg.vector_norm(weight, dim=axes, keepdim=True, dtype=precision)
    weight.mul_(torch.where(norms > radius, radius / norms, 1))
