"""How a column's values are written."""

from collections.abc import Sequence
from typing import NamedTuple


class Spelling(NamedTuple):
    """None stands for what is not known."""

    decimal: str | None = None
    day_first: bool | None = None
    unit: str | None = None  # such as "kg"; `units.py` names the special ones
    gap_words: tuple[str, ...] = ()  # the column's own words for a gap, such as "not measured"

    def otherwise(self, fallback: Spelling) -> Spelling:
        """This spelling, with what it leaves open taken from another."""
        return Spelling(
            self.decimal or fallback.decimal,
            fallback.day_first if self.day_first is None else self.day_first,
            self.unit or fallback.unit,
            self.gap_words or fallback.gap_words,
        )

    @classmethod
    def from_json(cls, fields: Sequence) -> Spelling:
        decimal, day_first, unit, gap_words = fields
        has_texts = all(isinstance(text, str) for text in (unit or "", *gap_words))
        if not (has_texts and decimal in (None, ".", ",") and day_first in (None, True, False)):
            raise ValueError("a column's spelling is malformed")
        return cls(decimal, day_first, unit, tuple(gap_words))
