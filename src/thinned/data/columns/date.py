"""Dates as a trend, and as a position within each cycle of the calendar."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from thinned._support.spill import put_away
from thinned.data.cells.dates import to_seconds
from thinned.data.cells.problems import Place
from thinned.data.cells.spelling import Spelling
from thinned.data.columns.base import Column

CYCLES = {"year": 365.2425 * 86400, "week": 7 * 86400.0, "day": 86400.0}


@dataclass(frozen=True)
class Date(Column):
    kind = "date"
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, seconds: np.ndarray, spelling: Spelling) -> Date:
        """With the cycles that the dates cover most of, and within which they vary."""
        seconds = seconds[~np.isnan(seconds)]
        span = np.ptp(seconds) if len(seconds) else 0
        cycles = (name for name, period in CYCLES.items() if span > 0.75 * period and np.ptp(seconds % period))
        return cls(tuple(cycles), spelling=spelling)

    @property
    def n_numbers(self) -> int:
        return 1 + 2 * len(self.cycles)

    def numbers(self, values: pa.Array, name: str) -> list[np.ndarray]:
        return self.expand(to_seconds(values, self.spelling, Place(name)))

    def expand(self, seconds: np.ndarray) -> list[np.ndarray]:
        """The trend, then a sine and a cosine for each cycle."""
        parts = [seconds]
        for name in self.cycles:
            angle = (seconds % CYCLES[name] * (2 * np.pi / CYCLES[name])).astype(np.float32)
            parts += [np.sin(angle), np.cos(angle)]
        return [*map(put_away, parts)]

    def describe(self) -> str:
        return ", ".join(["trend", *(f"time of {cycle}" for cycle in self.cycles)])

    def is_valid(self) -> bool:
        return set(self.cycles) <= set(CYCLES)
