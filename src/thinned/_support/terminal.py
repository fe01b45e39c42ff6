"""What moves on standard error while the user waits."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def console() -> Any:
    """Rich's. Displays that share it can run at the same time."""
    from rich.console import Console

    return Console(stderr=True)


@contextmanager
def clock(activity: str) -> Iterator[None]:
    """In a terminal, shows a spinner and the time so far, and clears them afterwards."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), activity, TimeElapsedColumn()
    with Progress(*columns, console=console(), transient=True, redirect_stdout=False) as display:
        display.add_task(activity, total=None)
        yield
