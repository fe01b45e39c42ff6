"""An encoder's columns in a model file."""

from collections.abc import Sequence

from thinned._support.types import Json
from thinned.data.cells.units import BARE
from thinned.data.columns.base import PLAIN, Column, Ignored, Number
from thinned.data.columns.category import Category
from thinned.data.columns.date import Date
from thinned.data.columns.text import Text

_CLASSES: dict[str, type[Column]] = {cls.kind: cls for cls in (Number, Category, Date, Text, Ignored)}


def to_json(columns: Sequence[Column]) -> Json:
    """Columns that equal the first column of numbers are not listed, since there may be millions."""
    default = next((column for column in columns if isinstance(column, Number)), PLAIN)
    others = {str(j): each.to_json() for j, each in enumerate(columns) if each is not default and each != default}
    return {"default_column": default.to_json(), "columns": others}


def from_json(meta: Json) -> list[Column]:
    default, listed = meta.get("default_column"), meta["columns"]
    if default is None:
        default = _from_version_1({"kind": "number", "spelling": [None, None]})
        listed = {j: _from_version_1(fields) for j, fields in listed.items()}
    usual = Number.from_json(default)
    return [_column(listed[str(j)]) if str(j) in listed else usual for j in range(meta["n_features"])]


def _column(fields: Json) -> Column:
    return _CLASSES[fields["kind"]].from_json(fields)


def _from_version_1(fields: Json) -> Json:
    """Such a model learnt from numbers without units, and from words without their combining marks."""
    spelling: list[object] = [*fields["spelling"], BARE, []]
    added = {"awaits_scale": False, "is_code": False, "gaps": 1.0, "n_spare": 0, "splitter": "letters"}
    return {**fields, "spelling": spelling, **added}
