"""The decorators that compile this package's Numba code, and the disk cache behind them.

Compiled code here never allocates. It is built without Numba's runtime, so passing an array around
touches no reference count, which threads would otherwise fight over.
"""

import contextlib
import gc
import hashlib
import logging
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import Codegen, JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.typing import Signature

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
    try:
        dispatcher._cache = _DiskCache(function)
    except RuntimeError:  # no folder is writable
        dispatcher._cache = _NoCache()
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    return dispatcher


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


@cache
def _announce_compilation() -> None:
    logging.getLogger("thinned").warning("thinned is compiling its kernels for this processor; this happens once.")


@cache
def _source_digest(package: str) -> str:
    """Of a package and of the kernels, which it may call. Read as resources, since they may be in a zip file."""
    paths = (path for folder in {"thinned.kernels", package} for path in files(folder).iterdir())
    sources = sorted((path for path in paths if path.name.endswith(".py")), key=str)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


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


class _NoCache(NullCache):
    def load_overload(self, signature: Signature, target_context: BaseContext) -> None:
        _announce_compilation()


class _DiskCache(FunctionCache):
    """One file per compiled variant, named after everything that went into it.

    Numba's own cache overlooks changes to helpers in other files, and keeps an index that
    concurrent processes overwrite and that it cannot recover from when damaged.
    """

    def _path(self, signature: Signature, codegen: Codegen) -> Path:
        sources = _source_digest(self._py_func.__globals__["__package__"])
        settings = (numba.__version__, sys.version, numba.config.BOUNDSCHECK, codegen.magic_tuple())
        variant = hashlib.sha256(repr((str(signature), sources, settings)).encode()).hexdigest()[:24]
        return Path(self.cache_path) / f"{self._py_func.__name__}-{variant}.nbc"

    def load_overload(self, signature: Signature, target_context: BaseContext) -> CompileResult | None:
        rtsys.initialize(target_context)  # all that loading needs of `refresh`, which takes a third of a second
        with contextlib.suppress(OSError):
            stored = self._path(signature, target_context.codegen()).read_bytes()
            checksum, payload = stored[:32], stored[32:]
            if hashlib.sha256(payload).digest() == checksum:
                return self._impl.rebuild(target_context, pickle.loads(payload))
        _announce_compilation()
        return None

    def save_overload(self, signature: Signature, result: CompileResult) -> None:
        if not self._impl.check_cachable(result):
            return
        payload = self._cache_file._dump(self._impl.reduce(result))
        path = self._path(signature, result.codegen)
        partial = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        with contextlib.suppress(OSError):  # a full disk costs a recompilation, not the fit
            path.parent.mkdir(parents=True, exist_ok=True)  # Numba makes none for code in a zip file
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(path)
