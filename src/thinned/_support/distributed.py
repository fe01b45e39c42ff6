"""This process's place among those that train together. None of this imports PyTorch."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_TIMEOUT_VARIABLE, _TIMEOUT_SECONDS = "THINNED_RANK_TIMEOUT", 60
_POLL_SECONDS = 0.002
_LOCAL_ADVICE = "To fit in one process alone, pass local=True"

_is_alone: ContextVar[bool] = ContextVar("is_alone", default=False)


@contextmanager
def alone(condition: bool = True) -> Iterator[None]:
    """Within the block, if the condition holds, this process acts as if it were in no group."""
    token = _is_alone.set(condition)
    try:
        yield
    finally:
        _is_alone.reset(token)


def _group() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() and not _is_alone.get() else None


def rank() -> int:
    return group.get_rank() if (group := _group()) else 0


def n_ranks() -> int:
    return group.get_world_size() if (group := _group()) else 1


def from_first_rank[T](value: T) -> T:
    """Rank 0's value, on every rank."""
    box = [value]
    if n_ranks() > 1:
        _group().broadcast_object_list(box)
    return box[0]


def check_same_fit(description: Mapping[str, object]) -> None:
    """Raise an error unless every rank gets here, and with an equal description of its fit."""
    if absent := _absent_ranks():
        raise TimeoutError(
            f"under a process group all ranks fit together, but rank {absent[0]} did not call fit in time. "
            f"{_LOCAL_ADVICE}; to wait for over {_timeout():g} s, set {_TIMEOUT_VARIABLE}"
        )
    descriptions: list[dict[str, Any]] = [{}] * n_ranks()
    _group().all_gather_object(descriptions, dict(description))
    for other, theirs in enumerate(descriptions):
        if differences := [name for name, value in descriptions[0].items() if theirs.get(name) != value]:
            raise ValueError(
                f"ranks 0 and {other} differ in {', '.join(differences)}. Every rank needs the same settings and all "
                f"the same rows, in the same order; fit shares them out. {_LOCAL_ADVICE}"
            )


def _timeout() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE, _TIMEOUT_SECONDS)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{_TIMEOUT_VARIABLE}={text!r} is not allowed: use a number of seconds") from None


def _absent_ranks() -> list[int]:
    """Wait for the others. Each rank counts its fits in the group's store.

    A collective would not do: it would pair up with any other that an absent rank waits in, such as a barrier.
    """
    store, deadline = _group().group.WORLD.get_group_store(), time.monotonic() + _timeout()

    def count_fits(member: int, change: int = 0) -> int:
        return store.add(f"thinned/fits/{member}", change)

    absent = [member for member in range(n_ranks()) if member != rank()]
    try:
        n_fits = count_fits(rank(), +1)
        while absent := [member for member in absent if count_fits(member) < n_fits]:
            if time.monotonic() > deadline:
                count_fits(rank(), -1)  # so that a later fit by all ranks finds the counts equal
                break
            time.sleep(_POLL_SECONDS)
    except _group().DistError:  # the rank that held the store has ended
        pass
    return absent
