"""The decorators that compile this package's Numba code.

Compiled code here never allocates. It is built without Numba's runtime, so passing an array around
touches no reference count, which threads would otherwise fight over.
"""

import contextlib
import gc
import logging
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import SimpleNamespace

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher

from thinned._support.terminal import clock
from thinned.kernels.disk_cache import DiskCache

if numba.config.DISABLE_JIT:
    raise ImportError("thinned's kernels exist only as compiled code: unset NUMBA_DISABLE_JIT")

# Numba widens mixed arithmetic to 64 bits, and tests a signed index for being negative. Casts prevent both.
f32 = np.float32
u32 = np.uint32
u64 = np.uint64

# "contract" allows fused multiply-adds and nothing else: NaN stays visible and sums keep their order.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., object]) -> Dispatcher:
    """Compile a function that Python calls: on first use, without the GIL, and cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = DiskCache(function)
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    return dispatcher


def slow_kernel(function: Callable[..., object]) -> Dispatcher:
    """A `kernel` that takes seconds to compile, so that the user should be told."""
    dispatcher = kernel(function)
    compiler = vars(dispatcher)["_compiler"]  # which is called only for what is not cached
    compiler.compile = _telling_the_user()(compiler.compile)
    return dispatcher


def bound(dispatcher: Dispatcher, *arguments: object) -> Callable[[], None]:
    """A call of a kernel on those arguments, which need not look at their types again."""
    return partial(dispatcher.compile(tuple(map(numba.typeof, arguments))), *arguments)


def routine(function: Callable[..., object]) -> Dispatcher:
    """Compile a function that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, pipeline_class=_LinkOnlyCompiler, **_OPTIONS)(function)


def inline(function: Callable[..., object]) -> Dispatcher:
    """Like `routine`, for a small function whose body belongs inside its caller's loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, pipeline_class=_LinkOnlyCompiler, **_OPTIONS)(function)


def inline_source(function: Callable[..., object]) -> Dispatcher:
    """Have Numba copy a function's body into its caller, before either is compiled.

    For a function with one caller and large callees, which LLVM would optimise once more if it stood alone.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The garbage collector's passes over all that has been imported would take a tenth of the time of compiling."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _telling_the_user() -> Iterator[None]:
    _announce_compilation()
    with clock("compiling"):
        yield


@cache
def _announce_compilation() -> None:
    logging.getLogger("thinned").warning("thinned is compiling for this processor. Later runs will reuse the code.")


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that a kernel links in. Numba would also turn it into machine code of its own, which nothing runs."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> SimpleNamespace:
        return SimpleNamespace(set_env=lambda name, environment: None)  # which would write into that machine code


class _LinkOnlyCompiler(Compiler):
    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
