"""Share the threads among a fit's networks, and keep progress, checkpoints and Ctrl-C live."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from thinned.engines import Examples
from thinned.recipe import Recipe
from thinned.seeds import derive_seed
from thinned.training.checkpoint import Checkpoint
from thinned.training.progress import progress_bar
from thinned.training.run import Part, Run, Start
from thinned.training.splits import split_rows

_TURN_SECONDS = 0.05  # how long a network keeps its thread: long enough for its weights to stay in the cache


class Trainer:
    """Trains a recipe's networks. Whatever ends `train`, the `runs` hold the best weights so far."""

    def __init__(
        self,
        recipe: Recipe,
        data: Examples,
        validation: Examples | None,
        starts: Sequence[Start],
        seed: int,
        keep_state: bool = False,
    ) -> None:
        fraction = recipe.validation_fraction if validation is None else 0
        splits = split_rows(data, recipe.n_networks, fraction, derive_seed(seed, "split"))
        self.runs = [
            Run(
                recipe,
                Part(data, training_rows),
                Part(data, held_out) if validation is None else Part(validation, np.flatnonzero(validation.weights)),
                start,
                derive_seed(seed, "network", member),
                keep_state,
            )
            for member, (start, (training_rows, held_out)) in enumerate(zip(starts, splits, strict=True))
        ]
        self._is_sparse = recipe.engine == "sparse"

    def train(self, n_threads: int, verbose: bool = False, checkpoint: Checkpoint | None = None) -> None:
        with ExitStack() as stack:
            observers = []
            if checkpoint:
                observers.append(stack.enter_context(checkpoint.keeping(self.runs)))
            if verbose:
                observers.append(stack.enter_context(progress_bar(self.runs)))
            try:
                self._share(n_threads, observers)
            except KeyboardInterrupt:
                for run in self.runs:
                    run.finish()
                raise

    def _share(self, n_threads: int, observers: list[Callable[[Run], None]]) -> None:
        """A whole net per thread needs no barriers; nets take turns, so that no thread runs out of work early."""
        waiting = deque(run for run in self.runs if not run.finished)
        n_workers = max(1, min(len(waiting), n_threads)) if self._is_sparse else 1
        errors: list[BaseException] = []

        def work() -> None:
            try:
                while not errors and (run := _next(waiting)):
                    turn_ends = time.monotonic() + _TURN_SECONDS
                    while not (errors or run.finished or (n_workers > 1 and time.monotonic() > turn_ends)):
                        run.advance(n_threads // n_workers)
                        for observe in observers:
                            observe(run)
                    if not run.finished:
                        waiting.append(run)
            except BaseException as error:
                errors.append(error)

        helpers = [threading.Thread(target=work, name="thinned") for _ in range(n_workers - 1)]
        try:
            for helper in helpers:
                helper.start()
            work()
            for helper in helpers:
                helper.join()
        except KeyboardInterrupt as interrupt:
            errors.append(interrupt)
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
        if errors:
            raise errors[0]


def _next(waiting: deque[Run]) -> Run | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
