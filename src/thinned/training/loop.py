"""Share the threads among a fit's networks, and keep progress, checkpoints and Ctrl-C live."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from thinned._support.threads import run_together
from thinned.training.checkpoint import Checkpoint
from thinned.training.cores import Cores
from thinned.training.progress import progress_bar
from thinned.training.remote import train_on
from thinned.training.run import Run

Observer = Callable[[Run], None]  # called, on any thread, whenever a run may have moved on

_TURN_SECONDS = 0.05  # how long a network keeps its thread: long enough for its weights to stay in the cache


class _Stopped(Exception):
    """Another thread has had an error, or Ctrl-C."""


@contextmanager
def watching(runs: Sequence[Run], verbose: bool, checkpoint: Checkpoint | None) -> Iterator[list[Observer]]:
    """Resumes the runs from the checkpoint, and gives the observers that keep it and the progress bar up to date."""
    observers = []
    with ExitStack() as stack:
        if checkpoint:
            observers.append(stack.enter_context(checkpoint.keeping(runs)))
        if verbose:
            observers.append(stack.enter_context(progress_bar(runs)))
        yield observers


def train(runs: Sequence[Run], cores: Cores, observers: Sequence[Observer] = ()) -> None:
    """A whole net per thread needs no barriers; nets take turns, so that no thread runs out of work early.

    After Ctrl-C, the runs hold the best weights so far.
    """
    waiting = deque(run for run in runs if not run.finished)
    n_workers = max(1, min(len(waiting), cores.n_at_once(runs[0].recipe)))
    stopped = threading.Event()

    def report(run: Run) -> None:
        for observe in observers:
            observe(run)
        if stopped.is_set():
            raise _Stopped

    def take_turn(run: Run) -> None:
        turn_ends = time.monotonic() + _TURN_SECONDS
        while not (run.finished or (n_workers > 1 and time.monotonic() > turn_ends)):
            run.advance(cores.count // n_workers)
            report(run)

    def work() -> None:
        with suppress(_Stopped):
            while not stopped.is_set() and (run := _next(waiting)):
                if cores.cluster:
                    train_on(cores.cluster, run, partial(report, run))
                else:
                    take_turn(run)
                if not run.finished:
                    waiting.insert(n_workers, run)  # only a few have begun at any time, which bounds the memory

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
