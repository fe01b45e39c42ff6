"""The workers of the Dask or Ray cluster that joblib is set to use.

joblib only names the cluster. Its own calls would send the data again for each set of tasks, and give up a whole set
when one worker is lost. So the tasks go through each library's client.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, wait
from typing import Any

from thinned._support.threads import wait_for

_ATTEMPTS = 4
_SECONDS_TO_NOTICE = 0.5  # that the cluster gets to learn that a worker is gone


class Cluster(ABC):
    """Any thread may call it. What it has sent stays on the workers until this object is freed."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._sent: dict[str, dict[Hashable, Any]] = {}  # the references that each worker has
        self._n_tasks: Counter[str] = Counter()
        self._choosing, self._sending = threading.Lock(), threading.Lock()

    @abstractmethod
    def workers(self) -> dict[str, int]:
        """The name of each, and how many tasks it can run at once."""

    @abstractmethod
    def _send(self, value: object, worker: str) -> Any:
        """Gives a reference to it."""

    @abstractmethod
    def _result(self, task: Callable[..., object], references: list[Any], worker: str) -> Any: ...

    def call[T](self, task: Callable[..., T], shared: Sequence[Hashable], while_waiting: Callable[[], object]) -> T:
        """`task(*shared)`, on the least busy worker. If `while_waiting` raises an error, the task is left to end."""

        def attempt() -> None:
            try:
                outcome.set_result(self._on_least_busy(task, shared))
            except Exception as error:
                outcome.set_exception(error)

        def is_done_within(seconds: float) -> bool:
            while_waiting()
            return not wait([outcome], seconds).not_done

        for _ in range(_ATTEMPTS):
            outcome: Future[T] = Future()
            threading.Thread(target=attempt, name="thinned", daemon=True).start()  # so that Ctrl-C need not wait
            wait_for(is_done_within)
            if (error := outcome.exception()) is None:  # each library has several kinds for a lost worker
                return outcome.result()
            time.sleep(_SECONDS_TO_NOTICE)
        raise RuntimeError(f"a task failed {_ATTEMPTS} times on the cluster: {error!r}") from error

    def _on_least_busy[T](self, task: Callable[..., T], shared: Sequence[Hashable]) -> T:
        capacities = self.workers()
        with self._choosing:
            worker = min(capacities, key=lambda name: self._n_tasks[name] / capacities[name])
            self._n_tasks[worker] += 1
        try:
            return self._result(task, [self._reference(value, worker) for value in shared], worker)
        except Exception:
            self._sent.pop(worker, None)  # it may come back under the same name, without its data
            raise
        finally:
            with self._choosing:
                self._n_tasks[worker] -= 1

    def _reference(self, value: Hashable, worker: str) -> Any:
        with self._sending:
            sent = self._sent.setdefault(worker, {})
            if value not in sent:
                sent[value] = self._send(value, worker)
            return sent[value]


class _Dask(Cluster):
    """Each worker's copy has a key of its own, since Dask would drop a shared one whenever it lay idle."""

    def workers(self) -> dict[str, int]:
        self._backend.effective_n_jobs(-1)  # which waits until there is a worker
        return self._backend.client.nthreads()

    def _send(self, value: object, worker: str) -> Any:
        return self._backend.client.scatter([value], workers=[worker], hash=False)[0]

    def _result(self, task: Callable[..., object], references: list[Any], worker: str) -> Any:
        options = self._backend.submit_kwargs
        if not options.keys() & {"workers", "resources"}:  # or Dask might move the task, and copy its data
            options = options | {"workers": [worker]}
        return self._backend.client.submit(task, *references, **options | {"pure": False}).result()


class _Ray(Cluster):
    """Ray places the tasks itself, and keeps one copy of an object on each machine."""

    def workers(self) -> dict[str, int]:
        import ray

        if not ray.is_initialized():
            ray.init()  # as its backend would
        return {"any": int(ray.cluster_resources()["CPU"])}

    def _send(self, value: object, worker: str) -> Any:
        import ray

        return ray.put(value)

    def _result(self, task: Callable[..., object], references: list[Any], worker: str) -> Any:
        import ray

        return ray.get(ray.remote(_called).options(**self._backend.ray_remote_args or {}).remote(task, *references))


def _called[T](task: Callable[..., T], *arguments: object) -> T:
    return task(*arguments)


def active_cluster() -> tuple[Cluster, int | None] | None:
    """With the `n_jobs` that joblib was given. None under other backends, and within a task: then it is in use."""
    from joblib.parallel import get_active_backend

    backend, n_jobs = get_active_backend()
    match type(backend).__name__:
        case "RayBackend":
            return _Ray(backend), n_jobs
        case "DaskDistributedBackend" if not _is_in_dask_task():
            return _Dask(backend), n_jobs
    return None


def _is_in_dask_task() -> bool:
    from distributed import get_worker

    try:
        return get_worker() is not None
    except ValueError:
        return False
