"""Getting data onto a device, and keeping PyTorch's global state as the user left it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from thinned._support.threads import wait_for
from thinned._support.types import Matrix

CPU = torch.device("cpu")
_GLOBAL_STATE = threading.RLock()


def find_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"device={name!r} is not available: {str(error).splitlines()[0]}") from None


def device_or_cpu(name: str) -> torch.device:
    """For a model that was trained on a GPU, and may be loaded where there is none."""
    try:
        return find_device(name)
    except ValueError:
        return CPU


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):  # the question is put to the current one
        return torch.cuda.is_bf16_supported(including_emulation=False)


def to_tensor(X: Matrix, device: torch.device) -> Tensor:
    """A view is copied: it may have negative strides, or be the caller's data, which a module could write to."""
    array = X.toarray() if isinstance(X, sparse.sparray | sparse.spmatrix) else np.asarray(X)
    return torch.from_numpy(array if array.flags.owndata and array.flags.writeable else array.copy()).to(device)


def reseed(device: torch.device, seed: int) -> None:
    """For a user's module, which draws from the global generators. Only within `own_global_state`."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":  # its manual_seed would reach only the current device
        torch.get_device_module(device).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)


@contextmanager
def own_global_state(device: torch.device, n_threads: int) -> Iterator[None]:
    """Use the global generators and thread count alone, without the caller's autocast, and put them back afterwards."""
    with ExitStack() as undo:
        wait_for(lambda seconds: _GLOBAL_STATE.acquire(timeout=seconds))
        undo.callback(_GLOBAL_STATE.release)
        undo.enter_context(torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type))
        undo.enter_context(torch.autocast(device.type, enabled=False))
        if n_threads < torch.get_num_threads():
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(n_threads)
        yield
