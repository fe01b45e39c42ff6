"""Printing. Among processes that train together, only the first one speaks."""

import sys
from collections.abc import Sequence

from thinned import distributed


def _printable(text: str) -> str:
    """Users' text must not move the cursor, nor fail in a terminal that lacks its letters."""
    text, encoding = "".join(c if c.isprintable() else " " for c in text), sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(line: str = "") -> None:
    if distributed.rank() == 0:
        print(_printable(line), flush=True)


def complain(kind: str, message: str) -> None:
    if distributed.rank() == 0 or kind == "error":
        print(f"thinned: {kind}: {_printable(message)}", file=sys.stderr, flush=True)


def say_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
