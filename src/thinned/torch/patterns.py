"""Choosing parts of a model by name."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import accumulate

Patterns = str | Iterable[str]


def select(argument: str, patterns: Patterns, names: Collection[str]) -> set[str]:
    """The dotted names that match a shell-style pattern, or lie inside a module that does.

    A pattern that selects nothing is an error, which calls it `argument`.
    """
    selected = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = {name for name in names if is_matched(name, pattern)}
        if not found:
            nearest = ", ".join(get_close_matches(pattern, names, n=5, cutoff=0))
            raise ValueError(f"{argument}={pattern!r} matches nothing; the nearest names are: {nearest}")
        selected |= found
    return selected


def is_matched(name: str, pattern: str) -> bool:
    return any(fnmatchcase(prefix, pattern) for prefix in accumulate(name.split("."), join))


def join(parent: str, child: str) -> str:
    return f"{parent}.{child}" if parent else child
