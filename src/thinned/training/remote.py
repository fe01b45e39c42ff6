"""Training a network on a cluster, in legs. The state that each brings back is that of a checkpoint."""

import time
from collections.abc import Callable
from functools import partial

from thinned._support.cluster import Cluster
from thinned._support.types import Arrays, Json
from thinned.engines import Examples
from thinned.training.run import Run

# Short legs keep progress and checkpoints live, and bound what a lost worker costs. Long ones repay their set-up.
_FIRST_SECONDS, _MOST_SECONDS = 2.0, 30.0

Snapshot = tuple[Json, Arrays]


def train_on(cluster: Cluster, run: Run, observe: Callable[[], object]) -> None:
    """To its end. `observe` is called several times a second, and may raise an error to stop."""
    seconds = _FIRST_SECONDS
    while not run.finished:
        leg = partial(_leg, run.blueprint(), run.snapshot(), seconds)
        outcome = cluster.call(leg, [*dict.fromkeys([run.training.data, run.validation.data])], observe)
        if isinstance(outcome, Exception):
            raise outcome
        run.resume(*outcome)
        observe()
        seconds = min(2 * seconds, _MOST_SECONDS)


def _leg(build: Callable[..., Run], snapshot: Snapshot, seconds: float, *data: Examples) -> Snapshot | Exception:
    """Whole epochs, for about that long. An error is returned, so that it is not taken for the cluster's own."""
    ends = time.monotonic() + seconds
    try:
        run = build(data[0], data[-1])
        run.resume(*snapshot)
        run.advance(n_threads=1)
        while not (run.finished or (run.is_between_epochs and time.monotonic() > ends)):
            run.advance(n_threads=1)
        return run.snapshot()
    except Exception as error:
        return error
