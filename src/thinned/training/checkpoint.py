"""Keep a fit's state on disk as it goes, and resume from it."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import numpy as np
from scipy import sparse

from thinned._support import distributed
from thinned._support.files import prefixed, read_container, under, write_container
from thinned._support.threads import wait_for_futures
from thinned._support.types import Arrays, Json, PathLike
from thinned.settings.recipe import completed
from thinned.training.run import Run

_SECONDS = 1.0


def digest(*values: object) -> str:
    """A fingerprint of arrays, sparse matrices, and data sets that have a `fingerprint` of their own."""
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, sparse.csr_array | sparse.csr_matrix):
            hasher.update(digest(value.shape, value.indptr, value.indices, value.data).encode())
        elif isinstance(value, np.ndarray):
            hasher.update(repr(value.shape).encode())
            hasher.update(np.ascontiguousarray(value).data)
        else:
            hasher.update(repr(getattr(value, "fingerprint", value)).encode())
    return hasher.hexdigest()[:16]


class Checkpoint:
    """`settings` and `data` map names to values and to digests. A file with other ones is refused."""

    def __init__(
        self, path: PathLike, settings: Json, data: dict[str, str | None], seed: int, is_version_1: bool
    ) -> None:
        self._path = path
        self._identity = json.loads(json.dumps({"settings": settings, "data": data, "seed": seed}))
        self._identity["rules"] = 1 if is_version_1 else 2
        self._snapshots: dict[int, tuple[Json, Arrays]] = {}
        self._n_runs = 0
        # Only rank 0 has the file, on a cluster without shared disks.
        stored = distributed.from_first_rank(self._read() if distributed.rank() == 0 else None)
        if isinstance(stored, Exception):
            raise stored
        if stored:
            content, arrays = stored
            self._identity["seed"] = content["seed"]  # without a random_state, this run continues that one
            self._snapshots = {int(i): (progress, under(i, arrays)) for i, progress in content["runs"].items()}
        self.seed: int = self._identity["seed"]

    @contextmanager
    def keeping(self, runs: Sequence[Run]) -> Iterator[Callable[[Run], None]]:
        """Resumes the runs, and gives a function to call whenever one has moved on. A fit may keep several sets."""
        first, self._n_runs = self._n_runs, self._n_runs + len(runs)
        for member, run in enumerate(runs, first):
            if member in self._snapshots:
                run.resume(*self._snapshots[member])
        if distributed.rank():
            yield lambda run: None
            return
        if not self._snapshots:
            self._write()  # so that a bad path shows before any work is done
        saved_at = [time.monotonic()] * len(runs)
        epoch_ended_at, seen, lock = list(saved_at), [run.progress for run in runs], Lock()
        writes: list[Future[None]] = []

        def observe(run: Run) -> None:
            member, now = runs.index(run), time.monotonic()
            if not run.is_between_epochs or run.progress == seen[member]:
                return
            seen[member] = run.progress
            next_chance = now + (now - epoch_ended_at[member])
            epoch_ended_at[member] = now
            if run.finished or next_chance > saved_at[member] + _SECONDS:
                self._snapshots[first + member], saved_at[member] = run.snapshot(), now
                with lock:
                    while writes and writes[0].done():
                        writes.pop(0).result()
                    if not writes or writes[-1].running() or writes[-1].done():  # else the waiting one takes it
                        writes.append(writer.submit(self._write))

        with ThreadPoolExecutor(1, "thinned") as writer:  # training does not wait for the disk
            try:
                yield observe
            finally:
                wait_for_futures(writes)
        for write in writes:
            write.result()

    def _write(self) -> None:
        snapshots = sorted(self._snapshots.copy().items())
        arrays = {name: array for i, (_, own) in snapshots for name, array in prefixed(str(i), own).items()}
        content = self._identity | {"runs": {str(i): progress for i, (progress, _) in snapshots}}
        write_container(self._path, "checkpoint", content, arrays)

    def _read(self) -> tuple[Json, Arrays] | Exception | None:
        """An error is returned, so that every rank can raise it."""
        if not Path(self._path).exists():
            return None
        try:
            content, arrays = read_container(self._path, "checkpoint")
        except (OSError, ValueError) as error:
            return error
        data, settings = content["data"], completed(content["settings"])
        differences = [f"other {name}" for name, value in self._identity["data"].items() if data.get(name) != value]
        differences += [
            f"{name}={settings.get(name)!r}, now {value!r}"
            for name, value in self._identity["settings"].items()
            if settings.get(name) != value
        ]
        if differences:
            return ValueError(
                f"the checkpoint {self._path} is from a fit with {'; '.join(differences)}. "
                "Delete it, or use another path"
            )
        return content, arrays
