"""Dates as a trend, and as a position within each cycle of the calendar."""

from collections.abc import Sequence

import numpy as np

CYCLES = {"year": 365.2425 * 86400, "week": 7 * 86400.0, "day": 86400.0}


def choose_cycles(seconds: np.ndarray) -> tuple[str, ...]:
    """The cycles that the dates cover most of, and within which they vary."""
    seconds = seconds[~np.isnan(seconds)]
    span = np.ptp(seconds) if len(seconds) else 0
    return tuple(name for name, period in CYCLES.items() if span > 0.75 * period and np.ptp(seconds[:10_000] % period))


def expand(seconds: np.ndarray, cycles: Sequence[str]) -> list[np.ndarray]:
    """The trend, then a sine and a cosine for each cycle."""
    parts = [seconds]
    for name in cycles:
        angle = (seconds % CYCLES[name] * (2 * np.pi / CYCLES[name])).astype(np.float32)
        parts += [np.sin(angle), np.cos(angle)]
    return parts
