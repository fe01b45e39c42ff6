"""Files that are whole or absent, and the safetensors container that models and checkpoints share."""

import json
import os
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
PathLike = str | os.PathLike[str]

FORMAT_VERSION = 1
_MOST_TEXT = 99_000_000  # safetensors reads headers of 100 MB, with the list of arrays; older versions write any size


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file to write. It takes the place of `path` once the block ends without an error."""
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        yield target  # a device or a pipe must not be replaced
        return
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


def prefixed(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """The inverse of `prefixed`."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def _checksum(text: str, arrays: Arrays) -> int:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        array = arrays[name]
        checksum = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype.name}{array.shape}".encode(), checksum))
    return checksum


def write_container(path: PathLike, kind: str, content: Mapping[str, Any], arrays: Arrays) -> None:
    from safetensors.numpy import save

    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}  # safetensors ignores strides
    checksum = _checksum(json.dumps(content), arrays)
    # One entry, since safetensors writes several in a random order and equal models should be equal files.
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, "checksum": checksum, "content": content})
    if len(json.dumps(header)) > _MOST_TEXT:
        raise ValueError(f"{path} cannot be written: the {kind}'s names, categories and words take over 99 MB")
    with replacing(path) as temporary:
        temporary.write_bytes(save(arrays, {"thinned": header}))


def read_container(path: PathLike, kind: str) -> tuple[dict[str, Any], Arrays]:
    from safetensors import SafetensorError, safe_open

    Path(path).open("rb").close()  # for the usual errors, with the file's name
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["thinned"])
            version, stored_kind = int(header["format_version"]), header["kind"]
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, damaged or not a thinned {kind}: {error}") from None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise ValueError(f"{path} is a safetensors file, but not a thinned {kind}") from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than {FORMAT_VERSION}: upgrade thinned to read it"
        )
    if stored_kind != kind:
        raise ValueError(f"{path} is a thinned {stored_kind}, not a {kind}")
    if header.get("checksum") != _checksum(json.dumps(header.get("content")), arrays):
        raise ValueError(f"{path} is damaged: its checksum does not match")
    return header["content"], arrays
