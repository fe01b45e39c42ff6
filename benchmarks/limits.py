"""What the machine could do at best, and what a training step asks of it."""

from functools import cache
from itertools import pairwise

import numpy as np
from common import seconds
from peers import Case

from thinned import DropoutClassifier
from thinned._support.threads import thread_count
from thinned.kernels.jit import kernel
from thinned.kernels.team import run_team
from thinned.kernels.tiles import aligned_zeros
from thinned.kernels.vector import WIDE, load, store, zeros


@kernel
def _multiply_in_registers(lanes: np.ndarray, count: int) -> None:
    total, factor = load(lanes, (0,), zeros(WIDE)), lanes[WIDE]
    for _ in range(count):
        total = total * factor + factor
    store(lanes, (0,), total)


@cache
def peak_multiply_adds() -> float:
    """A second, on all threads."""
    n_threads, count = thread_count(None), 2**25

    def work() -> None:
        run_team(n_threads, lambda *_: _multiply_in_registers(aligned_zeros(WIDE + 1), count))

    return n_threads * count * WIDE / min(seconds(work) for _ in range(4))


def bandwidth(n_bytes: int) -> float:
    """Bytes read and written in a second by all threads, as they rescale that much memory. So it may fit a cache."""
    n_threads = thread_count(None)
    parts, n_passes = np.ones((n_threads, n_bytes // 4 // n_threads), np.float32), 2**30 // n_bytes + 1

    def rescale(counters: object, member: int) -> None:
        _rescale(parts[member], n_passes)

    return 2 * n_bytes * n_passes / min(seconds(lambda: run_team(n_threads, rescale)) for _ in range(3))


@kernel
def _rescale(values: np.ndarray, n_passes: int) -> None:
    for _ in range(n_passes):
        for i in range(len(values)):
            values[i] *= np.float32(-1)


def shares_of_limits(case: Case, model: DropoutClassifier, X: np.ndarray, step_seconds: float) -> tuple[float, float]:
    """A step's useful multiply-adds over the peak, and the bytes of its weights and moments over the bandwidth.

    A product is useful if its input is not zero. How many are is estimated from the fitted net.
    """
    net, n_copies = model.networks_[0], 2 if case.solver == "sgd" else 3
    levels = [X, *(net.activations(X, layer) for layer in range(len(case.hidden)))]
    kept = [1 if case.noise == "gaussian" else 1 - rate for rate in case.rates]
    sizes = [below * above for below, above in pairwise(net.sizes)]
    products = sum(
        case.batch_size * size * share * np.mean(level != 0) * (3 if i else 2)  # the first layer passes nothing back
        for i, (size, share, level) in enumerate(zip(sizes, kept, levels, strict=True))
    )
    n_bytes = 4 * sum(sizes)
    traffic = n_bytes * (1 + 2 * n_copies)
    return float(products / step_seconds / peak_multiply_adds()), traffic / step_seconds / bandwidth(n_bytes * n_copies)
