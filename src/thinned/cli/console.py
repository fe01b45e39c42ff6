"""Printing. Among processes that train together, only the first one speaks."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

from thinned._support import distributed

_is_output_taken: ContextVar[bool] = ContextVar("is_output_taken", default=False)


@contextmanager
def output_taken(condition: bool) -> Iterator[None]:
    """Within the block, if the condition holds, standard output carries a file, and `say` uses standard error."""
    token = _is_output_taken.set(condition)
    try:
        yield
    finally:
        _is_output_taken.reset(token)


def discard(stream: TextIO) -> None:
    """For a pipe whose reader has gone."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(text: str, stream: TextIO) -> None:
    """Users' text must not move the cursor, nor fail in a terminal that lacks its letters."""
    text, encoding = "".join(c if c.isprintable() else " " for c in text), stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # as in `thinned fit ... | head`, which must still save its model
        discard(stream)


def say(line: str = "") -> None:
    if distributed.rank() == 0:
        _print(line, sys.stderr if _is_output_taken.get() else sys.stdout)


def complain(kind: str, message: str) -> None:
    if distributed.rank() == 0 or kind == "error":
        _print(f"thinned: {kind}: {message}", sys.stderr)


def say_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
