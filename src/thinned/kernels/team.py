"""How threads share a run of steps.

Every thread runs the same program, a sequence of phases made of tasks. Tasks are numbered through the
whole run, and threads claim them in order. A task starts once all tasks of earlier phases are
done. So a thread may join late, and which thread runs a task changes no result.
"""

import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from thinned._support.threads import run_together
from thinned.kernels.jit import inline, routine

Board = NDArray[np.int64]
_NEXT, _DONE, _ABORTED = 0, 16, 32  # counters on the board, each in a cache line of its own
_SPINS = 200_000  # about 0.1 ms: longer than most tasks, far shorter than a time slice

_yield_core = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def _counter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    board = context.make_array(signature.args[0])(context, builder, arguments[0])
    return cgutils.gep(builder, board.data, arguments[1])


@intrinsic
def _increment(typing_context: Any, board: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.atomic_rmw("add", _counter(context, builder, *call), ir.IntType(64)(1), "acq_rel")

    return types.int64(board, types.intp), generate


@intrinsic
def _read(typing_context: Any, board: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, *call), "acquire", 8)

    return types.int64(board, types.intp), generate


@intrinsic
def _advance_from(typing_context: Any, board: Any, counter: Any, value: Any) -> Any:
    """Increment the counter if it still has that value, and tell whether it had."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old, new = arguments[2], builder.add(arguments[2], arguments[2].type(1))
        outcome = builder.cmpxchg(_counter(context, builder, signature, arguments), old, new, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(board, types.intp, types.int64), generate


@inline
def report_done(board: Board) -> None:
    _increment(board, _DONE)


@routine
def claim_task(board: Board, first: int, stop: int) -> int:
    """One of a phase's tasks, counted from `first`; -1 once all are taken, or the run is aborted.

    A thread holds no task while it waits: if it loses its core meanwhile, the others go on without it.
    """
    spins = 0
    while not _read(board, _ABORTED):
        task = _read(board, _NEXT)
        if task >= stop:
            break
        if _read(board, _DONE) >= first and _advance_from(board, _NEXT, task):
            return task - first
        spins += 1
        if spins > _SPINS:
            _yield_core()
    return -1


def run_team(n_threads: int, work: Callable[[Board, int], None]) -> None:
    """Call `work(board, member)` on that many threads, the caller's included. One's error stops them all.

    The threads end with the call, which leaves nothing behind for a fork to break.
    """
    board = np.zeros(_ABORTED + 16, np.int64)
    if n_threads == 1:
        work(board, 0)
        return

    def abort() -> None:
        board[_ABORTED] = 1

    own, *others = (partial(work, board, member) for member in range(n_threads))
    run_together(others, here=own, stop=abort)


def share_out(n_threads: int, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """The results of independent tasks. Unlike a pool's caller, this one works too, while the others wake up."""
    results: list[Any] = [None] * len(tasks)
    tickets = itertools.count()

    def take_tasks(board: Board, member: int) -> None:
        while not board[_ABORTED] and (ticket := next(tickets)) < len(tasks):
            results[ticket] = work(tasks[ticket])

    run_team(n_threads, take_tasks)
    return results
