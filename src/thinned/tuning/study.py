"""The Optuna study behind a search, in memory or shared."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy.exc import SQLAlchemyError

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


def _database(url: str, attempt: int = 1) -> RDBStorage:
    try:
        return RDBStorage(url)
    except (SQLAlchemyError, AssertionError) as error:  # processes that start together race to make the tables
        if attempt == _ATTEMPTS:
            raise ValueError(f"storage cannot be opened: {str(error).splitlines()[0]}") from None
    time.sleep(0.1 * attempt)
    return _database(url, attempt + 1)


@contextmanager
def open_study(name: str, storage: Any, seed: int) -> Iterator[optuna.Study]:
    """Optuna keeps quiet while it is open."""
    with ExitStack() as afterwards:
        afterwards.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if isinstance(storage, str) and "://" in storage:
            storage = _database(storage)
            afterwards.callback(storage.engine.dispose)  # Optuna leaves its connections open
        elif isinstance(storage, str | os.PathLike):
            storage = _journal(Path(storage))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            # Workers must not all draw the same points: so running trials count as poor, and sharers have no seed.
            sampler = optuna.samplers.TPESampler(
                multivariate=True, constant_liar=True, seed=None if storage else seed % 2**32
            )
        pruner = optuna.pruners.PercentilePruner(25, n_startup_trials=1)
        yield optuna.create_study(storage=storage, sampler=sampler, pruner=pruner, study_name=name, load_if_exists=True)
