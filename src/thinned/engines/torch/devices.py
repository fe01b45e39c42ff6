"""Getting data onto a device, and keeping PyTorch's global state as the user left it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_GLOBAL_STATE = threading.RLock()


def find_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"device={name!r} is not available: {str(error).splitlines()[0]}") from None


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported())
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def to_tensor(X: Any, device: torch.device) -> Tensor:
    array = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return torch.from_numpy(array if array.flags.writeable else array.copy()).to(device)


def reseed(device: torch.device, seed: int) -> None:
    """For a user's module, which draws from the global generators. Only within `borrowed`."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def borrowed(device: torch.device, n_threads: int) -> Iterator[None]:
    """Use the global generators and thread count alone, and put them back afterwards."""
    others: dict[str, Any] = (
        {"devices": []} if device.type == "cpu" else {"devices": [device], "device_type": device.type}
    )
    with _GLOBAL_STATE, torch.random.fork_rng(**others):
        before = torch.get_num_threads()
        if n_threads < before:
            torch.set_num_threads(n_threads)
        try:
            yield
        finally:
            if n_threads < before:
                torch.set_num_threads(before)
