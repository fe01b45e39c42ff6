"""What a user can say about a file that doesn't speak for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    """Settings for a file that can be read in more than one way. None leaves a setting to be inferred.

    Parameters
    ----------
    decimal : {".", ","}, default=None
        The decimal mark.
    day_first : bool, default=None
        Whether 01/02 is the first of February.
    encoding : str, default=None
        The encoding of a text file, such as "cp1251".
    sheet : str, default=None
        The sheet of a workbook that holds the table.
    column_types : mapping of str to str, default={}
        From a column's name to "number", "category", "date", "text" or "ignore".
    header : bool, default=None
        Whether the table's first row holds the names of its columns.
    separator : str, default=None
        The character between cells. A space stands for any run of spaces and tabs.

    Examples
    --------
    >>> from pathlib import Path
    >>> from thinned.data import ReadOptions, read_dataset
    >>> _ = Path("prices.csv").write_text("item;price\\ntea;1,250\\njam;2,500\\n")
    >>> read_dataset("prices.csv", None, options=ReadOptions(decimal=",")).X["price"].tolist()
    [1.25, 2.5]
    """

    decimal: str | None = None
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    column_types: Mapping[str, str] = field(default_factory=dict)
    header: bool | None = None
    separator: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        separator = "," if self.separator is None else self.separator
        if len(separator) != 1 or not separator.isascii() or separator in "\"'\r\n":
            raise ValueError(f"separator must be one ASCII character, and no quote or line end; got {separator!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}") from None
