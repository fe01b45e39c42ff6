"""Finding columns by name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

KINDS = ("number", "category", "date", "text", "ignore")
ColumnTypes = Mapping[Any, str]  # kinds, by a column's position or its name, which may be of any type


def caseless(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def fold(text: str) -> str:
    """The form in which names and categories are compared: no letter case, and no spaces but single inner ones."""
    return " ".join(caseless(text).split())


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The position of each wanted column; an exact match wins over one that differs in case or spaces."""
    exact = {name: j for j, name in enumerate(names)}
    if len(exact) == len(names) and all(name in exact for name in wanted):
        return [exact[name] for name in wanted]
    alike: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        alike.setdefault(name_key(name), []).append(j)
    found = {name: alike.get(name_key(name), []) for name in wanted}
    if missing := [name for name in wanted if not found[name]]:
        noun = "columns" if len(missing) > 1 else "column"
        raise ValueError(f"missing {noun} {listed(missing)}; found {listed(names)}")
    found = {name: [j for j in matches if names[j] == name] or matches for name, matches in found.items()}
    if repeated := [name for name, matches in found.items() if len(matches) > 1]:
        raise ValueError(f"more than one column is named {listed(repeated)}")
    return [found[name][0] for name in wanted]


def match_columns(
    known: Sequence[str] | None, n_known: int, used: Sequence[int], names: Sequence[str] | None, n_columns: int
) -> Sequence[int]:
    """Where each of the `used` columns of training lies in a later table: by name if both have names."""
    if known is None or names is None:
        if n_columns != n_known:
            raise ValueError(f"X has {n_columns} features, but the model is expecting {n_known} features")
        given = known or names
        if not (given and given[0].isdecimal()):
            return used
        positions = [str(j) for j in range(n_columns)]
        if set(given) != set(positions):
            return used
        known, names = known or positions, names or positions  # a frame's columns 0, 1, 2, in another order
    return find_columns([known[j] for j in used], names)


def name_key(name: str) -> str:
    return re.sub(r"[ _]+", " ", fold(name)).removeprefix("# ")  # a header may be written as a comment


def resolve_kinds(column_types: ColumnTypes, names: Sequence[str] | None, n_columns: int) -> dict[int, str]:
    """Check the user's overrides, and key them by position."""
    kinds = {}
    for key, kind in column_types.items():
        if kind not in KINDS:
            raise ValueError(f"the kind of column {key!r} must be one of {', '.join(KINDS)}; got {kind!r}")
        is_position = isinstance(key, int | np.integer) and 0 <= key < n_columns
        if names is not None and not is_position and (isinstance(key, str) or str(key) in names):
            key = find_columns([str(key)], names)[0]
        if not isinstance(key, int | np.integer) or not 0 <= key < n_columns:
            raise ValueError(f"there is no column {key!r}; positions run from 0 to {n_columns - 1}")
        kinds[int(key)] = kind
    return kinds


def listed(names: Sequence[str], limit: int = 20) -> str:
    return ", ".join(map(repr, names[:limit])) + (f" and {len(names) - limit} more" if len(names) > limit else "")
