"""Compiled code on disk: one file for each variant, named after everything that went into it.

Numba's own cache overlooks changes to helpers in other files, and keeps an index that concurrent processes overwrite.
It also reads only where it may write, so a container's user could not read what its build had compiled.
"""

import contextlib
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path

import numba
from numba.core import serialize
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.typing import Signature
from platformdirs import user_cache_path

_CHECKSUM_BYTES = 32
_homes: set[Path | None] = set()  # of this process's compiled code; None for any that could not be kept


def _folders() -> list[Path]:
    """All are read. New code goes into the first that takes it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "thinned")]
    return [Path(__file__).with_name("__pycache__"), user_cache_path("thinned") / "kernels"]


def folders_in_use() -> list[Path]:
    """Where all that this process has run is kept."""
    if None in _homes:
        tried = " or ".join(map(str, _folders()))
        raise OSError(f"compiled code cannot be written to {tried}: set NUMBA_CACHE_DIR to a writable folder")
    return sorted(filter(None, _homes))


@cache
def _source_digest(package: str) -> str:
    """Of a package and of the kernels, which it may call. Read as resources, since they may be in a zip file."""
    paths = (path for folder in {"thinned.kernels", package} for path in files(folder).iterdir())
    sources = sorted((path for path in paths if path.name.endswith(".py")), key=str)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class DiskCache(NullCache):
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def _paths(self, signature: Signature, codegen: Codegen) -> list[Path]:
        sources = _source_digest(self._function.__globals__["__package__"])
        settings = (numba.__version__, sys.version, numba.config.BOUNDSCHECK, numba.config.OPT, codegen.magic_tuple())
        variant = hashlib.sha256(repr((str(signature), sources, settings)).encode()).hexdigest()[:24]
        return [folder / f"{self._function.__name__}-{variant}.nbc" for folder in _folders()]

    def load_overload(self, signature: Signature, target_context: BaseContext) -> CompileResult | None:
        rtsys.initialize(target_context)  # all that loading needs of `refresh`, which takes a third of a second
        for path in self._paths(signature, target_context.codegen()):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    _homes.add(path.parent)
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Signature, result: CompileResult) -> None:
        payload = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            partial = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
            with contextlib.suppress(OSError):  # a full disk costs a recompilation, not the fit
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                    partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
                _homes.add(path.parent)
                return
        _homes.add(None)
