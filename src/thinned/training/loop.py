"""Share the threads among a fit's networks, and keep progress, checkpoints and Ctrl-C live."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from thinned._support.threads import run_together
from thinned.settings.defaults import head_start
from thinned.training.checkpoint import Checkpoint
from thinned.training.progress import progress_bar
from thinned.training.run import Run

Observer = Callable[[Run], None]  # called, on any thread, whenever a run has moved on

_TURN_SECONDS = 0.05  # how long a network keeps its thread: long enough for its weights to stay in the cache


def better(contenders: Sequence[list[Run]]) -> list[Run]:
    """The runs of the recipe whose first network has validated best."""
    first, factor = contenders[0], head_start(len(contenders[0][0].validation.rows))
    return min(contenders, key=lambda runs: runs[0].best_loss * (factor if runs is first else 1))


def train_best(
    contenders: Sequence[list[Run]],
    n_threads: int,
    verbose: bool = False,
    checkpoint: Checkpoint | None = None,
    observers: Sequence[Observer] = (),
) -> list[Run]:
    """Train each recipe's first network, and then the rest of the better one's."""
    everything, observers = [run for runs in contenders for run in runs], list(observers)
    with ExitStack() as stack:
        if checkpoint:
            observers.append(stack.enter_context(checkpoint.keeping(everything)))
        if verbose:
            observers.append(stack.enter_context(progress_bar(everything, len(contenders[0]) + len(contenders) - 1)))
        if len(contenders) > 1:
            train([runs[0] for runs in contenders], n_threads, observers)
        train(winner := better(contenders), n_threads, observers)
    return winner


def train(runs: Sequence[Run], n_threads: int, observers: Sequence[Observer] = ()) -> None:
    """A whole net per thread needs no barriers; nets take turns, so that no thread runs out of work early.

    After Ctrl-C, the runs hold the best weights so far.
    """
    waiting = deque(run for run in runs if not run.finished)
    n_workers = max(1, min(len(waiting), n_threads)) if runs[0].recipe.engine == "sparse" else 1
    stopped = threading.Event()

    def work() -> None:
        while not stopped.is_set() and (run := _next(waiting)):
            turn_ends = time.monotonic() + _TURN_SECONDS
            while not (stopped.is_set() or run.finished or (n_workers > 1 and time.monotonic() > turn_ends)):
                run.advance(n_threads // n_workers)
                for observe in observers:
                    observe(run)
            if not run.finished:
                waiting.append(run)

    try:
        run_together([work] * (n_workers - 1), here=work, stop=stopped.set)
    except KeyboardInterrupt:
        for run in runs:
            run.finish()
        raise


def _next(waiting: deque[Run]) -> Run | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
