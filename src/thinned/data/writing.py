"""CSV output that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import Any, TextIO

import pandas as pd

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]+|[-+][\d.,]+([eE][-+]?\d+)?%?")


def write_csv(frames: Iterable[pd.DataFrame], file: TextIO) -> None:
    """Write frames below one header. A text that a spreadsheet would run as a formula gets a leading apostrophe."""
    for k, frame in enumerate(frames):
        safe = frame.copy(deep=False)
        for j, dtype in enumerate(frame.dtypes):
            if dtype.kind not in "biufmM":
                safe.isetitem(j, pd.Series([_defuse(cell) for cell in frame.iloc[:, j].tolist()], frame.index, object))
        header = [_defuse(str(name)) for name in frame.columns] if k == 0 else False
        safe.to_csv(file, header=header, index=False, lineterminator="\n")


def _defuse(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    prefix = "'" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else ""
    return prefix + cell.replace("\r\n", "\n").replace("\r", "\n")  # older csv modules leave a lone \r unquoted
