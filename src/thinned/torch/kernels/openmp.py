"""Running a kernel on PyTorch's own threads.

Those threads spin between PyTorch's operations, so a second pool would fight them for the cores.
"""

import ctypes
from collections.abc import Callable, Iterator

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.dispatcher import Dispatcher

from thinned.kernels.intrinsics import Call, llvm_code
from thinned.kernels.jit import inline, routine, slow_kernel
from thinned.kernels.optimizer import ZERO
from thinned.kernels.team import ABORTED, Counters, claim_task, new_counters, report_done, wait_for_phase

# void GOMP_parallel(void (*work)(void *), void *data, unsigned n_threads, unsigned flags)
_GOMP_PARALLEL = ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p).value or 0
_WORK = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
_START = ir.FunctionType(ir.VoidType(), [_WORK.as_pointer(), cgutils.voidptr_t, cgutils.int32_t, cgutils.int32_t])


def thread_count() -> int:
    """PyTorch's, or 1 if its build has no OpenMP that we can call."""
    return torch.get_num_threads() if _GOMP_PARALLEL else 1


def parallel(work: Callable[..., None]) -> Callable[..., None]:
    """Turn `work(counters, member, *arguments)` into `run(n_threads, *arguments)`, which calls it on each thread.

    The members are numbered from 0, and share out their work with `tasks`. Fewer may come than were asked for.
    """
    compiled = routine(work)

    @llvm_code(returns=types.void)
    def start(
        call: Call, counters: ir.Value, arguments: ir.Value, n_threads: ir.Value, gomp_parallel: ir.Value
    ) -> None:
        builder = call.builder
        shared = cgutils.make_anonymous_struct(builder, [cgutils.intp_t(0), counters, arguments])
        entry = _thread_entry(call, compiled, shared.type)
        data = builder.bitcast(cgutils.alloca_once_value(builder, shared), cgutils.voidptr_t)
        with builder.if_else(builder.icmp_signed(">", n_threads, n_threads.type(1))) as (together, alone):
            with together:
                count, flags = builder.trunc(n_threads, cgutils.int32_t), cgutils.int32_t(0)
                builder.call(builder.inttoptr(gomp_parallel, _START.as_pointer()), [entry, data, count, flags])
            with alone:
                builder.call(entry, [data])

    def launch(counters: Counters, arguments: tuple[object, ...], n_threads: int, gomp_parallel: int) -> None:
        start(counters, arguments, n_threads, gomp_parallel)

    launch.__name__, launch.__qualname__ = work.__name__, f"launch{work.__name__}"  # the cache tells them apart by name
    launcher = slow_kernel(launch)

    def run(n_threads: int, *arguments: object) -> None:
        counters = new_counters(n_queues=1)
        launcher(counters, arguments, n_threads, _GOMP_PARALLEL)
        if counters[ABORTED]:
            raise IndexError(f"the kernel {work.__name__} went out of bounds")

    return run


def _thread_entry(call: Call, work: Dispatcher, shared_type: ir.Type) -> ir.Function:
    """The C function that each thread runs. It gets a pointer to (members so far, counters, arguments)."""
    counters_type, arguments_type = call.signature.args[:2]
    signature = (counters_type, types.intp, *arguments_type)
    work.compile(signature)
    result = work.overloads[signature]
    call.context.add_linking_libs([result.library])

    entry = ir.Function(call.builder.module, _WORK, call.builder.module.get_unique_name("thread_entry"))
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    shared = builder.bitcast(entry.args[0], shared_type.as_pointer())
    n_members, counters, arguments = (cgutils.gep_inbounds(builder, shared, 0, field) for field in range(3))
    member = builder.atomic_rmw("add", n_members, cgutils.intp_t(1), "monotonic")
    values = [builder.load(counters), member, *cgutils.unpack_tuple(builder, builder.load(arguments))]
    status, _ = call.context.call_internal_no_propagate(builder, result.fndesc, result.signature, values)
    with builder.if_then(status.is_error):  # only NUMBA_BOUNDSCHECK raises any
        flag = call._replace(builder=builder, arguments=values).address(0, [cgutils.intp_t(ABORTED)])
        builder.store(ir.IntType(64)(1), flag)
    builder.ret_void()
    return entry


@inline
def tasks(counters: Counters, count: int, n_earlier: int = 0) -> Iterator[int]:
    """This thread's share of `count` tasks. They begin once the `n_earlier` tasks of the phases before are done."""
    wait_for_phase(counters, n_earlier)
    task = claim_task(counters, ZERO, n_earlier, count)
    while task >= 0:
        yield task
        report_done(counters, 1)
        task = claim_task(counters, ZERO, n_earlier, count)
