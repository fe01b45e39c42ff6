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
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

if numba.config.DISABLE_JIT:
    raise ImportError("thinned's kernels exist only as compiled code: unset NUMBA_DISABLE_JIT")

_SHARED_SOURCES = ("jit.py", "elementary.py", "masks.py")
# "contract" allows fused multiply-adds and nothing else: NaN stays visible and sums keep their order.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls: on first use, without the GIL, and cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher._cache = _DiskCache(function)
    except RuntimeError:  # no folder is writable
        dispatcher._cache = _NoCache()
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    return dispatcher


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, pipeline_class=_PartCompiler, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `routine`, for a small function whose body belongs inside its caller's loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, pipeline_class=_PartCompiler, **_OPTIONS)(function)


def pasted(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function with one caller and large callees, which LLVM would optimise once more if it stood alone."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Its passes over all that has been imported would take a tenth of the time of compiling."""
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
    """Read as resources, since the package may be in a zip file."""
    sources = [files("thinned.kernels") / name for name in _SHARED_SOURCES]
    sources += sorted((file for file in files(package).iterdir() if file.name.endswith(".py")), key=str)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Part(JITCodeLibrary):
    """Code that a kernel links in. Numba would also turn it into machine code of its own, which nothing runs."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)  # which would write into that machine code


class _PartCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _NoCache(NullCache):
    def load_overload(self, signature: Any, target_context: Any) -> None:
        _announce_compilation()


class _DiskCache(FunctionCache):
    """One file per compiled variant, named after everything that went into it.

    Numba's own cache overlooks changes to helpers in other files, and keeps an index that
    concurrent processes overwrite and that it cannot recover from when damaged.
    """

    def _path(self, signature: Any, codegen: Any) -> Path:
        sources = _source_digest(self._py_func.__globals__["__package__"])
        settings = (numba.__version__, sys.version, numba.config.BOUNDSCHECK, codegen.magic_tuple())
        variant = hashlib.sha256(repr((str(signature), sources, settings)).encode()).hexdigest()[:24]
        return Path(self.cache_path) / f"{self._py_func.__name__}-{variant}.nbc"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # all that loading needs of `refresh`, which takes a third of a second
        with contextlib.suppress(OSError):
            stored = self._path(signature, target_context.codegen()).read_bytes()
            checksum, payload = stored[:32], stored[32:]
            if hashlib.sha256(payload).digest() == checksum:
                return self._impl.rebuild(target_context, pickle.loads(payload))
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        payload = self._cache_file._dump(self._impl.reduce(result))
        path = self._path(signature, result.codegen)
        partial = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        with contextlib.suppress(OSError):  # a full disk costs a recompilation, not the fit
            path.parent.mkdir(parents=True, exist_ok=True)  # Numba makes none for code in a zip file
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(path)
