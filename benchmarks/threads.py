"""Two threads against one, in ten whole fits of an epoch. For Linux.

A virtual machine's cores may share a cache in one second and not in the next. So the runs are sorted by the time that
a value takes from one core to the other, just before and just after.
"""

import os
import statistics
import threading
from functools import partial

import numba
import numpy as np
from common import arguments, machine, mnist, print_header, print_row, seconds

from thinned import DropoutClassifier
from thinned.kernels.team import _advance_from, _read

NETS = [((350, 350), "adam", 30_000), ((800, 800), "adam", 15_000), ((1024,) * 3, "sgd", 10_000)]
N_PASSES, FAR_NANOSECONDS = 5000, 120


@numba.njit(nogil=True)
def play(ball: np.ndarray, side: int) -> None:
    for turn in range(side, 2 * N_PASSES, 2):
        while _read(ball, 0) != turn:
            pass
        _advance_from(ball, 0, turn)


def nanoseconds_between_cores() -> float:
    ball, times = np.zeros(16, np.int64), []

    def player(side: int, core: int) -> None:
        os.sched_setaffinity(0, {core})
        times.append(seconds(partial(play, ball, side)))

    players = [threading.Thread(target=player, args=pair) for pair in enumerate(sorted(os.sched_getaffinity(0))[:2])]
    for act in (threading.Thread.start, threading.Thread.join):
        for each in players:
            act(each)
    return 1e9 * min(times) / (2 * N_PASSES)


def summary(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} in {len(ratios)}" if ratios else ""


if __name__ == "__main__":
    X, y = mnist(arguments(__doc__).parse_args().data)
    nanoseconds_between_cores()  # compiles
    print(machine())
    print_header("net", "weights", "worst of ten", "median, near cores", "median, far cores")
    for hidden, solver, n_rows in NETS:
        settings = {"dropout": 0.4, "input_dropout": 0.2, "solver": solver, "batch_size": 128, "max_iter": 1}
        one, two = (
            DropoutClassifier(hidden, **settings, early_stopping=False, preprocess=None, n_jobs=n) for n in (1, 2)
        )
        n_weights = sum(weights.size for weights in two.fit(X[:500], y[:500]).coefs_)
        near, far = [], []
        for _ in range(10):
            alone, before = seconds(partial(one.fit, X[:n_rows], y[:n_rows])), nanoseconds_between_cores()
            ratio = alone / seconds(partial(two.fit, X[:n_rows], y[:n_rows]))
            (far if max(before, nanoseconds_between_cores()) > FAR_NANOSECONDS else near).append(ratio)
        name = f"{'-'.join(map(str, hidden))}, {solver}"
        print_row([name, f"{n_weights:,}", min(near + far), summary(near), summary(far)])
