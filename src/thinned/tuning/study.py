"""The Optuna study behind a search, in memory or shared."""

import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import optuna
from optuna.storages import JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial
from sqlalchemy.exc import SQLAlchemyError

STORAGE_ERRORS = (optuna.exceptions.StorageInternalError, SQLAlchemyError, OSError)
Storage = str | os.PathLike[str] | optuna.storages.BaseStorage | None

_ATTEMPTS = 5


def _journal(path: Path) -> JournalStorage:
    with path.open("ab+") as file:
        file.seek(0)
        if not b'{"op_code"'.startswith(file.read(10)):
            raise ValueError(f"storage={str(path)!r} is a file that holds no search: choose another path")
    lock = JournalFileOpenLock(str(path))
    lock.acquire()
    try:  # Optuna would append to a line that a full disk cut short, and never read the file again
        if not (content := path.read_bytes()).endswith(b"\n"):
            os.truncate(path, content.rfind(b"\n") + 1)
    finally:
        lock.release()
    return JournalStorage(JournalFileBackend(str(path), lock))


def first_cause(error: BaseException) -> str:
    """In one line. Optuna wraps a database's own message in a guess of its own."""
    while error.__cause__:
        error = error.__cause__
    return str(error).partition("\n")[0] or type(error).__name__


def _with_retries[T](connect: Callable[[], T], attempt: int = 1) -> T:
    """Processes that start together race to make the tables, and lock each other out."""
    try:
        return connect()
    except (*STORAGE_ERRORS, AssertionError) as error:
        if attempt == _ATTEMPTS:
            raise ValueError(f"storage cannot be opened: {first_cause(error)}") from None
    time.sleep(0.1 * attempt)
    return _with_retries(connect, attempt + 1)


def _create(name: str, storage: optuna.storages.BaseStorage | None, seed: int | None) -> optuna.Study:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        # Workers must not all draw the same points, so running trials count as poor.
        sampler = optuna.samplers.TPESampler(multivariate=True, constant_liar=True, seed=seed)
    pruner = optuna.pruners.PercentilePruner(25, n_startup_trials=1)
    return optuna.create_study(storage=storage, sampler=sampler, pruner=pruner, study_name=name, load_if_exists=True)


def study_in_memory(name: str, trials: Sequence[FrozenTrial]) -> optuna.Study:
    """A study that goes on from these trials, under the same numbers, and needs no storage."""
    study = _create(name, storage=None, seed=None)
    study.add_trials(trials)
    return study


@contextmanager
def open_study(name: str, storage: Storage, seed: int) -> Iterator[optuna.Study]:
    """Optuna keeps quiet while it is open."""
    with ExitStack() as afterwards:
        afterwards.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if isinstance(storage, str) and "://" in storage:
            storage = _with_retries(partial(RDBStorage, storage))
            afterwards.callback(storage.engine.dispose)  # Optuna leaves its connections open
        elif isinstance(storage, str | os.PathLike):
            storage = _journal(Path(storage))
        sampler_seed = None if storage else seed % 2**32  # processes that share a study must draw different points
        yield _with_retries(partial(_create, name, storage, sampler_seed))
