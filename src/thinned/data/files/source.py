"""A file's bytes, out of whatever they are packed in, and the format that they are in."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePath
from typing import IO, NamedTuple, TextIO

import pyarrow as pa

from thinned.data.names import listed

_PACKINGS: dict[bytes, Callable] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_ZIP = b"PK\x03\x04"
_BESIDE_THE_DATA = re.compile(r"(?i)(^|/)(\.|__macosx|readme|licen[cs]e|index$)|\.(names|md|pdf|html?)$|/$")

_SVMLIGHT_LABELS = rb"[-+\d.eE]+(,\d+)*"
_SVMLIGHT_ENTRY = rb"[ \t]+(qid:\d+[ \t]+)?\d+:[-+\d.eE]+([ \t]+\d+:|\s*[#\n])"
_SIGNATURES = {
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1|\xff\xff\xff\xff",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "json": rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{]|\{\s*")',
    "arff": rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*\n)*@relation\s",
    # Comments and rows that are all zeros may come before the first row with an entry.
    "svmlight": rb"((#.*|%b *\r?)\n)*%b%b" % (_SVMLIGHT_LABELS, _SVMLIGHT_LABELS, _SVMLIGHT_ENTRY),
}
_SUFFIXES = {".parquet": "parquet", ".feather": "arrow", ".npz": "npz", ".xlsx": "workbook", ".arff": "arff"}
_SUFFIXES |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")
_SUFFIXES |= dict.fromkeys((".svmlight", ".libsvm", ".svm"), "svmlight")
_SAVE_AS_TABLE = "save the table as CSV or Parquet"
_NOT_READ = {
    rb"\x93NUMPY": ("an npy file", "save the arrays with numpy.savez(file, X=X, y=y)"),
    rb"(?s).{257}ustar": ("a tar archive", "unpack it"),
    rb"7z\xbc\xaf|Rar!\x1a": ("a 7z or RAR archive", "unpack it"),
    rb"\x80[\x02-\x05]": ("a pickle, which could run code,", _SAVE_AS_TABLE),
    rb"\x89HDF|CDF[\x01\x02]": ("an HDF5 or NetCDF file", _SAVE_AS_TABLE),
    rb"SQLite format|(?s:.{8})DUCK[\0-\x7f]\0": ("a SQLite or DuckDB database", _SAVE_AS_TABLE),
    rb"RD[ABX][23]\n|X\n\0\0\0": ("an R data file", _SAVE_AS_TABLE),
    rb"<stata_dta>|[n-s][\x01\x02]\x01\0": ("a Stata file", _SAVE_AS_TABLE),
    rb"\$FL[23]@": ("an SPSS file", _SAVE_AS_TABLE),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*": ("a SAS file", _SAVE_AS_TABLE),
    rb"Obj\x01|ORC[\0-\x1f]": ("an Avro or ORC file", _SAVE_AS_TABLE),
    rb"FEA1": ("a Feather file of version 1", _SAVE_AS_TABLE),
    rb"%PDF": ("a PDF document", _SAVE_AS_TABLE),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": ("an XML or HTML document", _SAVE_AS_TABLE),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch the data with git lfs pull"),
}
_START_BYTES = 2**16


class Source(NamedTuple):
    """A file that can be read more than once."""

    open: Callable[[], IO[bytes]]
    format: str  # "delimited", "npz", or a key of `_SIGNATURES`
    opened: ExitStack  # closes whatever is opened

    def open_text(self, encoding: str) -> TextIO:
        """Any kind of line end becomes \\n."""
        return self.opened.enter_context(io.TextIOWrapper(self.open(), encoding))


def open_source(path: Path, name: str, opened: ExitStack) -> Source:
    """The content tells the format, and failing that the suffix of `name`."""
    return _unpacked(lambda: opened.enter_context(path.open("rb")), PurePath(name.lower()), opened)


def _unpacked(open_file: Callable[[], IO[bytes]], name: PurePath, opened: ExitStack, depth: int = 0) -> Source:
    if depth > 3:
        raise ValueError("this is an archive within archives: unpack it")
    start = open_file().read(_START_BYTES)
    unpack = next((unpack for pattern, unpack in _PACKINGS.items() if re.match(pattern, start)), None)
    if unpack is not None:
        return _unpacked(lambda: opened.enter_context(unpack(open_file())), PurePath(name.stem), opened, depth + 1)
    if start.startswith(_ZIP) and name.suffix not in (".xlsx", ".npz"):
        archive = opened.enter_context(zipfile.ZipFile(open_file()))
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return Source(open_file, "workbook", opened)
        if all(member.endswith(".npy") for member in archive.namelist()):
            return Source(open_file, "npz", opened)
        member = _only_member(archive)
        return _unpacked(partial(archive.open, member), PurePath(member.lower()), opened, depth + 1)
    for pattern, (kind, remedy) in _NOT_READ.items():
        if re.match(pattern, start):
            raise ValueError(f"{kind} is not read: {remedy}")
    by_content = next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start)), None)
    return Source(open_file, by_content or _SUFFIXES.get(name.suffix, "delimited"), opened)


def _only_member(archive: zipfile.ZipFile) -> str:
    members = [member for member in archive.namelist() if not _BESIDE_THE_DATA.search(member)]
    if len(members) != 1:
        raise ValueError(f"this zip archive holds {len(members)} data files ({listed(members, 5)}): unpack it")
    if archive.getinfo(members[0]).flag_bits & 1:
        raise ValueError("this zip archive needs a password: unpack it")
    return members[0]
