"""How threads share a run of steps.

Every thread runs the same program, a sequence of phases made of tasks. A phase's tasks are dealt into equal
queues, one for each thread. So a thread gets the same weights in every step, and they stay in its core's cache. A
thread whose queue is empty takes from the others'. A task starts once all tasks of earlier phases are done. So a
thread may join late, and which thread runs a task changes no result.
"""

import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from thinned._support.threads import run_together
from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import routine

Counters = NDArray[np.int64]  # that a team shares: how many tasks are done, whether to give up, and each queue's next
_APART = 16  # so that each is in a cache line of its own
_DONE, ABORTED, _QUEUES = 0, _APART, 2 * _APART
_SPINS = 200_000  # about 0.1 ms: longer than most tasks, far shorter than a time slice

_yield_core = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


@llvm_code(returns=types.void, takes=[types.int64[::1], types.int64])
def report_done(call: Call, counters: ir.Value, count: ir.Value) -> None:
    """counters[_DONE] += count, atomically."""
    call.builder.atomic_rmw("add", call.address(0, [ir.IntType(64)(_DONE)]), count, "acq_rel")


@llvm_code(returns=types.int64)
def _read(call: Call, counters: ir.Value, position: ir.Value) -> ir.Value:
    return call.builder.load_atomic(call.address(0, [position]), "acquire", 8)


@llvm_code(returns=types.boolean)
def _advance_from(call: Call, counters: ir.Value, position: ir.Value, old: ir.Value) -> ir.Value:
    """Increment a counter if it still has the old value, and tell whether it had."""
    new = call.builder.add(old, old.type(1))
    outcome = call.builder.cmpxchg(call.address(0, [position]), old, new, "acq_rel", "acquire")
    return call.builder.extract_value(outcome, 1)


@routine
def wait_for_phase(counters: Counters, n_earlier: int) -> None:
    """Until that many tasks of each queue are done, or the run is aborted.

    A thread holds no task while it waits: if it loses its core meanwhile, the others go on without it.
    """
    spins = 0
    while _read(counters, _DONE) < n_earlier * (len(counters) - _QUEUES) // _APART and not _read(counters, ABORTED):
        spins += 1
        if spins > _SPINS:
            _yield_core()


@routine
def claim_task(counters: Counters, member: int, n_earlier: int, length: int) -> int:
    """The number of a free task within its phase, from the member's own queue if it can. -1 if there is none.

    Each queue has `length` tasks in this phase, and had `n_earlier` in those before.
    """
    n_queues = (len(counters) - _QUEUES) // _APART
    for offset in range(n_queues):
        queue = (member + offset) % n_queues
        while not _read(counters, ABORTED):
            position = _read(counters, _QUEUES + queue * _APART)
            if position >= n_earlier + length:
                break
            if _advance_from(counters, _QUEUES + queue * _APART, position):
                return queue * length + position - n_earlier
    return -1


def new_counters(n_queues: int) -> Counters:
    return np.zeros(_QUEUES + n_queues * _APART, np.int64)


def run_team(n_threads: int, work: Callable[[Counters, int], None]) -> None:
    """Call `work(counters, member)` on that many threads, the caller's included. One's error stops them all.

    The threads end with the call, which leaves nothing behind for a fork to break.
    """
    counters = new_counters(n_threads)
    if n_threads == 1:
        work(counters, 0)
        return

    def abort() -> None:
        counters[ABORTED] = 1

    own, *others = (partial(work, counters, member) for member in range(n_threads))
    run_together(others, here=own, stop=abort)


def share_out[Task, Result](n_threads: int, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """The results of independent tasks. Unlike a pool's caller, this one works too, while the others wake up."""
    results: dict[int, Result] = {}
    tickets = itertools.count()

    def take_tasks(counters: Counters, member: int) -> None:
        while not counters[ABORTED] and (ticket := next(tickets)) < len(tasks):
            results[ticket] = work(tasks[ticket])

    run_team(n_threads, take_tasks)
    return [results[ticket] for ticket in range(len(tasks))]
