"""What every kind of column has, and the kinds that need little more."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from thinned._support.types import Json
from thinned.data.cells.numbers import to_numbers
from thinned.data.cells.problems import Place
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.units import BARE


@dataclass(frozen=True, kw_only=True)
class Column:
    """What was decided about one input column."""

    kind: ClassVar[str]
    spelling: Spelling = Spelling()  # noqa: RUF009 (a tuple)

    @property
    def n_numbers(self) -> int:
        """How many numbers it hands to the scaling that all numeric columns share."""
        return 0

    def numbers(self, values: pa.Array, name: str) -> list[np.ndarray]:
        return []

    def describe(self) -> str:
        raise NotImplementedError

    def is_valid(self) -> bool:
        """Whether fields that came from a file make sense."""
        return True

    def to_json(self) -> Json:
        return {"kind": self.kind} | {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        given = {field.name: stored[field.name] for field in fields(cls)}
        given = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
        column = cls(**given | {"spelling": Spelling.from_json(stored["spelling"])})
        if not column.is_valid():
            raise ValueError(f"a column of kind {cls.kind!r} is malformed")
        return column


@dataclass(frozen=True)
class Ignored(Column):
    kind = "ignore"
    note: str  # the reason

    def describe(self) -> str:
        return self.note

    def is_valid(self) -> bool:
        return isinstance(self.note, str)


@dataclass(frozen=True)
class Number(Column):
    kind = "number"
    awaits_scale: bool = False  # in `partial_fit`, until its values first differ
    is_code: bool = False  # it has a knot at each value; see `codes.py`

    @property
    def n_numbers(self) -> int:
        return 1

    def numbers(self, values: pa.Array, name: str) -> list[np.ndarray]:
        return [to_numbers(values, self.spelling.otherwise(Spelling(".")), Place(name))]

    def describe(self) -> str:
        unit = self.spelling.unit
        notes = [f"in {unit.strip('[]')}" if unit and unit != BARE else "", "a code" if self.is_code else ""]
        return ", ".join(filter(None, notes))


PLAIN = Number()


def are_distinct_texts(texts: tuple[str, ...]) -> bool:
    return bool(texts) and all(isinstance(text, str) for text in texts) and len(set(texts)) == len(texts)
