"""What an experiment found, and the standard error of a gain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from thinned._support.types import Json


class Outcome(NamedTuple):
    rows: list[Json]  # the names of the paper's own figures start with "paper"
    note: str  # says what was trained
    figure: Figure | None = None
    comparison: str = ""  # says what the paper did or found

    def without_the_paper(self) -> Outcome:
        rows = [{name: value for name, value in row.items() if not name.startswith("paper")} for row in self.rows]
        caution = "A quick run only tries the code. It is too short for dropout to pay, so it tests no claim."
        return self._replace(rows=rows, comparison=caution)

    def markdown(self) -> str:
        def cell(value: object) -> str:
            return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

        names = list(dict.fromkeys(name for row in self.rows for name in row))
        lines = [names, ["---"] * len(names), *([cell(row.get(name)) for name in names] for row in self.rows)]
        text = f"{self.note} {self.comparison}".strip()
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{text}\n"


def mean(runs: Sequence[Json], name: str) -> float:
    return float(np.mean([run[name] for run in runs]))


def gain(before: Sequence[Json], after: Sequence[Json]) -> str:
    """The fall in error from one net's seeds to another's, ± its standard error over test rows and over seeds."""
    falls = np.mean([run["parts"] for run in before], axis=0) - np.mean([run["parts"] for run in after], axis=0)
    samples = [falls, *([run["error"] for run in runs] for runs in (before, after))]
    variance = sum(np.var(sample, ddof=1) / len(sample) for sample in samples if len(sample) > 1)
    return f"{mean(before, 'error') - mean(after, 'error'):.2f} ± {np.sqrt(variance):.2f}"


def gains_of_last(nets: Sequence[Sequence[Json]]) -> list[str | None]:
    """Over each of the others."""
    return [*(gain(runs, nets[-1]) for runs in nets[:-1]), None]
