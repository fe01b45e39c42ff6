"""CSV output that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

type TextWriter = SupportsWrite[str]

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]+|[-+][\d.,]+([eE][-+]?\d+)?%?")
_NEEDS_QUOTES = re.compile(r'[",\n]')


def write_csv(frames: Iterable[pd.DataFrame], file: TextWriter) -> None:
    """Write frames as CSV, below one header.

    A text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    frames : iterable of pandas.DataFrame
        Chunks of rows, all with the same columns. Their index is not written.
    file : text file
        Anything with a `write` method that takes strings.

    Examples
    --------
    >>> import sys
    >>> import pandas as pd
    >>> from thinned.data import write_csv
    >>> write_csv([pd.DataFrame({"name": ["Ada", "=1+1"], "score": [1.0, 0.5]})], sys.stdout)
    name,score
    Ada,1.0
    '=1+1,0.5
    """
    for k, frame in enumerate(frames):
        if k == 0:
            file.write(",".join(_text_cell(str(name)) for name in frame.columns) + "\n")
        columns = [_cells(column) for _, column in frame.items()]
        lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace").to_pylist()
        file.write("".join(f"{line}\n" if line else '""\n' for line in lines))


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind == "f":  # Arrow spells numbers several times as fast as pandas, but writes 1.0 as 1
        text = pa.array(column).cast(pa.string())
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        has_whole = pc.any(is_whole).as_py()
        return pc.if_else(is_whole, pc.binary_join_element_wise(text, ".0", ""), text) if has_whole else text
    return pa.array([_text_cell(str(cell)) for cell in column.tolist()], pa.string(), mask=column.isna().to_numpy())


def _text_cell(text: str) -> str:
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = f"'{text}"
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
