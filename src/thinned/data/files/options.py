"""What a user can say about a file that doesn't speak for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    """Settings for ambiguous files; None leaves a setting to be inferred.

    Parameters
    ----------
    decimal : {".", ","}, optional
    day_first : bool, optional
        Whether 01/02 is the first of February.
    encoding : str, optional
        Of a text file.
    sheet : str, optional
        Of a workbook.
    column_types : mapping
        From a column's name to "number", "category", "date", "text" or "ignore".
    header : bool, optional
        Whether the table's first row holds the names of its columns.
    separator : str, optional
        The character between cells. A space stands for any run of spaces and tabs.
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
