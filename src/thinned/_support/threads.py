"""How many threads the caller allows, and running work on them without shutting out Ctrl-C."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache

_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")  # joblib sets these in its workers
_WAKE_SECONDS = 0.1


@cache
def _quota() -> int:
    import joblib

    return joblib.cpu_count()  # knows containers' quotas


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs` as in scikit-learn, except that None takes every core that the process is meant to use."""
    cores = min(_quota(), len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else _quota()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cores)
    limits = [cores, *(int(value) for name in _LIMITS if (value := os.environ.get(name, "")).isdigit())]
    if torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        limits.append(torch_threads())
    return max(1, min(limits) + 1 + (n_jobs or -1))


def wait_for(is_ready_within: Callable[[float], bool]) -> None:
    """Repeat a wait that takes a timeout until it succeeds. On Windows, Ctrl-C cannot end a wait without one."""
    while not is_ready_within(_WAKE_SECONDS):
        pass


def wait_for_futures(futures: Sequence[Future]) -> None:
    wait_for(lambda seconds: not wait(futures, seconds).not_done)


def run_together(
    on_threads: Sequence[Callable[[], object]], *, here: Callable[[], object] | None = None, stop: Callable[[], object]
) -> None:
    """Call each function on a thread of its own, and `here` on this one. The threads end with the call.

    On an error or Ctrl-C, `stop` is called, and must make the others return soon. Then the first error is raised.
    """
    errors: list[BaseException] = []
    started: list[threading.Thread] = []

    def attempt(work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
            stop()

    def wait_for_threads() -> None:
        for thread in started:
            while thread.is_alive():
                thread.join(_WAKE_SECONDS)

    def lead() -> None:
        for work in on_threads:
            thread = threading.Thread(target=attempt, args=(work,), name="thinned", context=contextvars.copy_context())
            thread.start()
            started.append(thread)
        if here:
            here()
        wait_for_threads()

    attempt(lead)
    if errors:
        wait_for_threads()
        raise errors[0]


@contextmanager
def one_ahead[T](items: Iterator[T]) -> Iterator[Iterator[T]]:
    """The same items, of which none may be None. A thread makes each while the caller works on the one before."""

    def made_ahead(pool: ThreadPoolExecutor) -> Iterator[T]:
        coming = pool.submit(next, items, None)
        while True:
            wait_for_futures([coming])
            if (item := coming.result()) is None:
                return
            coming = pool.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1, "thinned") as pool:
        yield made_ahead(pool)
