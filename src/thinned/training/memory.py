"""Refuse a net that cannot fit in memory, before the system has to kill the process."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

from thinned.engines import weight_shapes
from thinned.settings import Recipe

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_TRIVIAL = 2**28


def _capacity() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - psutil.Process().memory_info().vms)
    return min(limits)


def check_memory(recipe: Recipe, input_shape: tuple[int, ...], n_outputs: int, n_rows: int) -> None:
    """For fully connected nets on the CPU; PyTorch answers for the others."""
    if recipe.network is not None or recipe.device != "cpu":
        return
    copies = 2 + (recipe.solver == "adam") + recipe.n_networks  # the optimiser's, and each net's best
    weights = sum(map(math.prod, weight_shapes(recipe, input_shape[0], n_outputs)))
    activations = 2 * min(recipe.batch_size, n_rows) * (sum(recipe.hidden_layer_sizes) + n_outputs)
    needed = 4 * (copies * weights + activations)
    if needed > _TRIVIAL and needed > (capacity := _capacity()):
        raise MemoryError(
            f"hidden_layer_sizes={recipe.hidden_layer_sizes} on {input_shape[0]:,} inputs needs {needed / 1e9:,.1f} GB "
            f"of memory to train, and there is {capacity / 1e9:,.1f} GB: use fewer units, networks or rows in a batch"
        )
