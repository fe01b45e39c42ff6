"""A folder whose files are the parts of one table."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from thinned.data.files.delimited import open_delimited
from thinned.data.files.sheet import Request, Sheet, Subset
from thinned.data.files.source import open_source
from thinned.data.names import listed, name_key

PARQUET, DELIMITED = r"\.parquet$", r"\.[ct]sv(\.(gz|bz2|xz|zst))?$"
_SUBSETS = {"train": "train|training", "test": "test|testing", "validation": "val|valid|validation|dev"}


def find_parts(folder: Path, suffix: str, subset: Subset) -> list[Path]:
    """In the order of their numbers, without the hidden and empty files that writers leave.

    Where some are named as training data and some as test data, only the wanted `subset` is taken.
    """
    names = [path.relative_to(folder) for path in folder.rglob("*") if re.search(suffix, path.name, re.IGNORECASE)]
    names = [name for name in names if not any(step.startswith((".", "_")) for step in name.parts)]
    names = [name for name in names if (folder / name).is_file() and (folder / name).stat().st_size]
    named = {
        kind: [name for name in names if re.search(f"(?<![a-z])({words})(?![a-z])", str(name).lower())]
        for kind, words in _SUBSETS.items()
    }
    if named["train"] and (held_out := named["test"] or named["validation"]):
        names = named["train"] if subset == "train" else held_out
    return [folder / name for name in sorted(names, key=_with_padded_numbers)]


def _with_padded_numbers(name: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))


def open_delimited_parts(folder: Path, parts: list[Path], request: Request, opened: ExitStack) -> Sheet:
    """Each is read as a file of its own. Their columns are matched by name, or by position where there is no header."""
    kinds = {re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d+", "", str(part.relative_to(folder)).lower()) for part in parts}
    if len(kinds) > 1:
        names = listed([str(part.relative_to(folder)) for part in parts])
        raise ValueError(f"the folder holds {names}, whose names differ by more than a number: name one file")
    if named_folders := [step for step in parts[0].relative_to(folder).parts[:-1] if "=" in step]:
        raise ValueError(f"a subfolder like {named_folders[0]} gives a column only to Parquet parts")
    with _naming(parts[0]):
        first = open_delimited(open_source(parts[0], parts[0].name, opened), request)

    def batches() -> Iterator[pa.Table]:
        with _naming(parts[0]):
            yield from first.batches
        for part in parts[1:]:
            with _naming(part), ExitStack() as own:
                sheet = open_delimited(open_source(part, part.name, own), request._replace(expected=first.names))
                order = _matched(sheet, first)
                yield from (batch.select(order) for batch in sheet.batches)

    return first._replace(batches=batches())


def _matched(sheet: Sheet, first: Sheet) -> list[int]:
    """Where each of the first part's columns is in this one."""
    if sheet.decimal != first.decimal:
        raise ValueError("it has another separator than the first part")
    if not sheet.has_header and len(sheet.names) == len(first.names):
        return list(range(len(first.names)))
    keys, wanted = ([*map(name_key, each.names)] for each in (sheet, first))
    if sorted(keys) != sorted(wanted):
        raise ValueError(f"its columns are {listed(sheet.names)}, but the first part's are {listed(first.names)}")
    return list(range(len(keys))) if keys == wanted else [*map(keys.index, wanted)]


@contextmanager
def _naming(part: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise
    except ValueError as error:
        raise ValueError(f"{part.name}: {error}") from error
