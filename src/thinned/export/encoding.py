"""The fitted encoders as ONNX nodes."""

import re
import unicodedata
from functools import cache

import numpy as np

from thinned.data import Encoder
from thinned.data.columns.base import Column
from thinned.data.columns.category import Category
from thinned.data.columns.date import CYCLES, Date
from thinned.data.columns.numbers import BINARY, SOFT, Numbers
from thinned.export.builder import Builder
from thinned.model.inputs import ArrayEncoder, InputEncoder

_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"  # what str.split takes as space; RE2's \s is less
_FLOAT32_REACH = 16  # how many spreads from zero a column may lie before float32 inputs would cost precision
_FLOAT32_DIGITS = 30  # spreads beyond 10 to ± this power come near the ends of float32's range


def encode(node: Builder, encoder: InputEncoder) -> str:
    """Declares the graph's inputs, and returns the float32 features."""
    if isinstance(encoder, ArrayEncoder):
        X = node.input("X", np.float32, *encoder.shape)
        if encoder.offset is None or encoder.scale is None:
            return X
        by_channel = (-1, *[1] * (len(encoder.shape) - 1))
        offset, scale = (part.astype(np.float32).reshape(by_channel) for part in (encoder.offset, encoder.scale))
        return node("Div", node("Sub", X, offset), scale)
    return _encode_table(node, encoder)


def _encode_table(node: Builder, encoder: Encoder) -> str:
    names = [name for name, _, _ in encoder.describe()]
    numbers = encoder.numbers
    if refused := [f"{name!r} ({kind})" for name, kind, _ in encoder.describe() if kind == "text"]:
        raise ValueError(
            f"ONNX export cannot encode the columns {', '.join(refused)}: "
            "turn them into numbers, or fit with their kind set to 'category' or 'ignore'"
        )
    numeric = {j: column for j, column in enumerate(encoder.columns) if column.n_numbers}
    categorical = {j: column for j, column in enumerate(encoder.columns) if isinstance(column, Category)}
    is_date = np.repeat(
        [isinstance(column, Date) for column in encoder.columns], [column.n_numbers for column in encoder.columns]
    )
    is_near = np.abs(numbers.centre) <= _FLOAT32_REACH * numbers.scale
    fits_float32 = is_near & (np.abs(np.log10(numbers.scale)) < _FLOAT32_DIGITS)
    dtype = np.float32 if (fits_float32 | is_date).all() else np.float64

    def by_name(j: int, column: Column) -> list[str]:
        if isinstance(column, Date):
            return _expand_date(node, node.input(names[j], np.float64, 1), column)
        return [node.cast(node.input(names[j], dtype, 1), np.float64)]

    parts = []
    if not (categorical or is_date.any()):
        parts.append(
            node.cast(node("Gather", node.input("X", dtype, encoder.n_features), list(numeric), axis=1), np.float64)
        )
    elif numeric:
        parts.append(node("Concat", *(part for pair in numeric.items() for part in by_name(*pair)), axis=1))
    parts = [_encode_numbers(node, x, numbers) for x in parts]
    parts += [_one_hot(node, node.input(names[j], object, 1), column) for j, column in categorical.items()]
    return node("Concat", *parts, axis=1)


def _expand_date(node: Builder, seconds: str, date: Date) -> list[str]:
    """As `Date.expand` does."""
    parts = [seconds]
    for period in map(CYCLES.__getitem__, date.cycles):
        cycles = node("Div", seconds, period)
        angle = node.cast(node("Mul", node("Sub", cycles, node("Floor", cycles)), 2 * np.pi), np.float32)
        parts += [node.cast(node(wave, angle), np.float64) for wave in ("Sin", "Cos")]
    return parts


def _encode_numbers(node: Builder, x: str, numbers: Numbers) -> str:
    """Every feature is the lesser of a rising and a falling line in its column's z, between two bounds."""
    is_gap = node("IsNaN", x)
    z = node("Div", node("Sub", node("Where", is_gap, numbers.fill, x), numbers.centre), numbers.scale)
    z = node("Clip", z, -1e6, 1e6)
    softened = node("Div", z, node("Sqrt", node("Add", node("Mul", node("Mul", z, z), 1 / 9), 1.0)))
    z = node("Where", numbers.squash == SOFT, softened, z)

    lines = []  # slope and intercept, twice; bounds; whether the feature flags gaps
    for j, (count, knots) in enumerate(zip(numbers.n_knots, numbers.knots, strict=True)):
        bounds = (0, 1) if numbers.squash[j] == BINARY else (-1e6, 1e6)
        lines.append((1, 0, 1, 0, *bounds, 0))
        for k in range(count):
            up = 1 / (knots[k] - knots[k - 1]) if k else 0
            down = 1 / (knots[k] - knots[k + 1]) if k < count - 1 else 0
            lines.append((up, 1 - up * knots[k], down, 1 - down * knots[k], 0, 1, 0))
        if numbers.flags_gaps[j]:
            lines.append((0, 0, 0, 0, 0, 0, 1))
    rise, rise_at_zero, fall, fall_at_zero, low, high, at_gap = np.array(lines, np.float64).T
    columns = np.repeat(np.arange(len(numbers.scale)), numbers.widths)
    z = node("Gather", z, columns, axis=1)
    rising, falling = node("Add", node("Mul", z, rise), rise_at_zero), node("Add", node("Mul", z, fall), fall_at_zero)
    features = node("Max", node("Min", rising, falling, high), low)
    is_flagged = node("Gather", node("And", is_gap, numbers.flags_gaps > 0), columns, axis=1)
    return node.cast(node("Where", is_flagged, at_gap, features), np.float32)


@cache
def _long_folds() -> dict[str, str]:
    """Letters that fold into several, by their folded form: ß for ss, or İ. RE2 folds only one letter into one."""
    letters: dict[str, str] = {}
    for letter in map(chr, range(2**16)):
        if len(folded := letter.casefold()) > 1 and unicodedata.is_normalized("NFKC", letter):
            letters[folded] = letters.get(folded, "") + letter
    return letters


def _pattern(level: str) -> str:
    """Matches the spellings that the encoder folds into this level."""
    letters = _long_folds()
    # An accent claims the letter before it: in Greek, αΐ is α and the fold of ΐ, not the fold of ᾳ and two accents.
    folds = re.compile(f"(?:{'|'.join(sorted(letters, key=len, reverse=True))})(?![\u0308\u0342])")
    words = [folds.sub(lambda fold: f"(?:{fold[0]}|[{letters[fold[0]]}])", re.escape(word)) for word in level.split()]
    decimals = r"(?:\.0+)?" if re.fullmatch(r"-?\d+", level) else ""
    return f"(?i){_SPACE}*{f'{_SPACE}+'.join(words)}{decimals}{_SPACE}*"


def _one_hot(node: Builder, texts: str, column: Category) -> str:
    matches = [node("RegexFullMatch", texts, pattern=_pattern(level)) for level in column.levels]
    known = node.cast(node("Concat", *matches, axis=1), np.float32)
    if column.n_spare:
        known = node("Pad", known, np.array([0, 0, 0, column.n_spare]))
    if not column.pooled:
        return known
    return node("Concat", known, node("Sub", np.float32(1), node("ReduceMax", known, [1])), axis=1)
