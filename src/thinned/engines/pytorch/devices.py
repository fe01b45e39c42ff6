"""Getting data onto a device, and keeping PyTorch's global state as the user left it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from thinned._support.threads import wait_for

CPU = torch.device("cpu")
_GLOBAL_STATE = threading.RLock()


def find_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"device={name!r} is not available: {str(error).splitlines()[0]}") from None


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):  # the question is put to the current one
        return torch.cuda.is_bf16_supported(including_emulation=False)


def to_tensor(X: Any, device: torch.device) -> Tensor:
    """A view is copied: it may have negative strides, or be the caller's data, which a module could write to."""
    array = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return torch.from_numpy(array if array.flags.owndata and array.flags.writeable else array.copy()).to(device)


def reseed(device: torch.device, seed: int) -> None:
    """For a user's module, which draws from the global generators. Only within `borrowed`."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":  # its manual_seed would reach only the current device
        torch.get_device_module(device).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)


@contextmanager
def _holding_global_state() -> Iterator[None]:
    wait_for(lambda seconds: _GLOBAL_STATE.acquire(timeout=seconds))
    try:
        yield
    finally:
        _GLOBAL_STATE.release()


@contextmanager
def borrowed(device: torch.device, n_threads: int) -> Iterator[None]:
    """Use the global generators and thread count alone, without the caller's autocast, and put them back afterwards."""
    others = [] if device.type == "cpu" else [device]
    with (
        _holding_global_state(),
        torch.random.fork_rng(others, device_type=device.type),
        torch.autocast(device.type, enabled=False),
    ):
        before = torch.get_num_threads()
        if n_threads < before:
            torch.set_num_threads(n_threads)
        try:
            yield
        finally:
            if n_threads < before:
                torch.set_num_threads(before)
