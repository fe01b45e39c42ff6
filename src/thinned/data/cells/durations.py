"""Times of day and lengths of time, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_AMOUNT = r"\d+(?:\.\d+)?"
_DAYS = rf"(?:(?P<days>-?{_AMOUNT}) ?d(?:ays?)?,? ?)?"
_CLOCK = (
    rf"^(?P<minus>-)??{_DAYS}\+?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?(?: \d\d? [a-z]{3}|z|\+\d\d:\d\d)?$"  # a day or a zone may follow
)
_STOPWATCH = r"^(?P<minutes>\d+):(?P<seconds>[0-5]\d\.\d+)$"
_SPELT_OUT = (
    rf"^p?{_DAYS}t?(?:(?P<hours>{_AMOUNT}) ?h(?:ours?|rs?)?,? ?)?"  # ISO 8601 writes P1DT2H
    rf"(?:(?P<minutes>{_AMOUNT}) ?m(?:in(?:ute)?s?)?,? ?)?(?:(?P<seconds>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?$"
)
_SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}

# "5m" alone may as well be metres, but these can only be times.
PLAINLY_A_TIME = r"\d:[0-5]\d|\d ?(d|h|m)[a-z]*,? ?\d+ ?[hms]|^pt?\d+[dhms]"


def read_durations(text: pa.Array) -> np.ndarray:
    """Tidied text as seconds, with NaN where it is no time."""
    seconds = np.full(len(text), np.nan)
    for pattern in (_CLOCK, _STOPWATCH, _SPELT_OUT):
        seconds = np.where(np.isnan(seconds), _total(pc.extract_regex(text, pattern)), seconds)
    return seconds


def _total(found: pa.StructArray) -> np.ndarray:
    parts = dict(zip([field.name for field in found.type], found.flatten(), strict=True))

    def amount(name: str) -> np.ndarray:
        written = pc.if_else(pc.equal(parts[name], ""), None, parts[name])
        return written.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def is_given(name: str, value: str) -> np.ndarray:
        return pc.equal(parts[name], value).fill_null(False).to_numpy(zero_copy_only=False)

    amounts = {name: amount(name) for name in _SECONDS_IN if name in parts}
    sign = np.ones(len(found))
    if "half" in parts:
        is_am, is_pm = is_given("half", "a"), is_given("half", "p")
        amounts["hours"] = np.where(is_am | is_pm, amounts["hours"] % 12 + 12 * is_pm, amounts["hours"])
        sign[is_given("minus", "-")] = -1
    terms = np.array([values * _SECONDS_IN[name] for name, values in amounts.items()])
    return np.where(np.isnan(terms).all(axis=0), np.nan, sign * np.nansum(terms, axis=0))
