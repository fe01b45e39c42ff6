"""The Optuna study behind a search, in memory or shared."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy.exc import SQLAlchemyError

_ATTEMPTS = 5


def _storage(storage: Any) -> Any:
    if not isinstance(storage, str | os.PathLike):
        return storage
    location = os.fspath(storage)
    if "://" not in location:
        with Path(location).open("ab+") as file:
            file.seek(0)
            if not b'{"op_code"'.startswith(file.read(10)):
                raise ValueError(f"storage={location!r} is a file that holds no search: choose another path")
        return JournalStorage(JournalFileBackend(location, JournalFileOpenLock(location)))
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return optuna.storages.RDBStorage(location)
        except (SQLAlchemyError, AssertionError) as error:  # processes that start together race to make the tables
            if attempt == _ATTEMPTS:
                raise ValueError(f"storage cannot be opened: {str(error).splitlines()[0]}") from None
            time.sleep(0.1 * attempt)
    return None


@contextmanager
def open_study(name: str, storage: Any, seed: int) -> Iterator[optuna.Study]:
    """Optuna keeps quiet while it is open."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            # Searches that share a storage must not all draw the same points.
            sampler = optuna.samplers.TPESampler(multivariate=True, seed=None if storage else seed % 2**32)
        pruner = optuna.pruners.PercentilePruner(25, n_startup_trials=1)
        study = optuna.create_study(
            storage=_storage(storage), sampler=sampler, pruner=pruner, study_name=name, load_if_exists=True
        )
        yield study
    finally:
        optuna.logging.set_verbosity(verbosity)
