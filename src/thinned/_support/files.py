"""Files that are whole or absent, streams, and the safetensors container that models and checkpoints share."""

import json
import os
import re
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from thinned._support.types import Arrays, Json, PathLike

FORMAT_VERSION = 2
_MOST_TEXT = 99_000_000  # safetensors reads headers of 100 MB, with the list of arrays; older versions write any size


def is_stream(path: PathLike) -> bool:
    """Whether this is "-", a pipe, a device, or the name of an open descriptor, which may lead to an ordinary file."""
    path = Path(path)
    if str(path) == "-" or re.match(r"/dev/(std(in|out|err)$|fd/)|/proc/\w+/fd/", path.absolute().as_posix()):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


def is_standard_output(path: PathLike) -> bool:
    return Path(path).as_posix() in ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


@contextmanager
def rereadable(path: PathLike) -> Iterator[Path]:
    """The path of a file, or of a temporary copy of a stream. "-" is standard input."""
    if not is_stream(path):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        with ExitStack() as opened, copy.open("wb") as file:
            stream = sys.stdin.buffer if str(path) == "-" else opened.enter_context(Path(path).open("rb"))
            shutil.copyfileobj(stream, file)
        yield copy


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream is added to. A file is replaced, once the block ends without an error. "-" is standard output."""
    if is_standard_output(path):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(path):
        with Path(path).open("ab") as stream:
            yield stream
    else:
        with replacing(path) as temporary, temporary.open("wb") as file:
            yield file


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file to write. It takes the place of `path`, or goes to a stream, once the block ends well."""
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "output")
            with Path(folder, "output").open("rb") as written, writing(path) as stream:
                shutil.copyfileobj(written, stream)
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        temporary.touch(target.stat().st_mode & 0o777 | 0o200 if target.is_file() else 0o666)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.filename not in (None, str(temporary)) or error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The inverse of `prefixed`."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def _checksum(text: str, arrays: Arrays) -> int:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        array = arrays[name]
        checksum = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype.name}{array.shape}".encode(), checksum))
    return checksum


def write_container(path: PathLike, kind: str, content: Mapping[str, object], arrays: Arrays) -> None:

    from safetensors.numpy import save

    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}  # safetensors ignores strides
    checksum = _checksum(json.dumps(content), arrays)
    # One entry, since safetensors writes several in a random order and equal models should be equal files.
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, "checksum": checksum, "content": content})
    if len(json.dumps(header)) > _MOST_TEXT:
        raise ValueError(f"{path} cannot be written: the {kind}'s names, categories and words take over 99 MB")
    with replacing(path) as temporary:
        temporary.write_bytes(save(arrays, {"thinned": header}))


def read_container(path: PathLike, kind: str) -> tuple[Json, Arrays]:
    from safetensors import SafetensorError, safe_open

    try:
        with rereadable(path) as local:
            local.open("rb").close()  # for the usual errors, with the file's name
            with safe_open(local, "numpy") as file:
                header = json.loads((file.metadata() or {})["thinned"])
                version, stored_kind = int(header["format_version"]), header["kind"]
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, damaged or not a thinned {kind}: {error}") from None
    except KeyError, TypeError, ValueError, OverflowError, RecursionError:
        raise ValueError(f"{path} is a safetensors file, but not a thinned {kind}") from None
    if version > FORMAT_VERSION:
        problem = f"{path} has format version {version}, newer than {FORMAT_VERSION}"
        raise ValueError(f"{problem}: upgrade thinned to read it")
    if stored_kind != kind:
        raise ValueError(f"{path} is a thinned {stored_kind}, not a {kind}")
    if header.get("checksum") != _checksum(json.dumps(header.get("content")), arrays):
        raise ValueError(f"{path} is damaged: its checksum does not match")
    return header["content"], arrays
