"""A table of test errors, from a declaration of its rows."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from thinned._support.types import Json, SettingValues
from thinned.paper.lab import Lab
from thinned.paper.outcome import Outcome, gains_of_last, mean
from thinned.paper.trial import Split, Trial


class Row(NamedTuple):
    label: str
    paper: float | None  # its test error, in per cent
    parameters: SettingValues
    seeds: int = 1
    pretraining: Trial | None = None


def measure_seeds(lab: Lab, trials: Sequence[Trial], counts: Sequence[int]) -> list[list[Json]]:
    """For each trial, what that many seeds gave. A quick run has one."""
    seeded = [[*map(trial.seeded, range(lab.by_scale(1, n, n)))] for trial, n in zip(trials, counts, strict=True)]
    found = iter(lab.measure([trial for group in seeded for trial in group]))
    return [list(islice(found, len(group))) for group in seeded]


def table(
    lab: Lab,
    split: Split,
    rows: Sequence[Row],
    note: str,
    comparison: str = "",
    has_twin: bool = False,
    has_top5: bool = False,
) -> Outcome:
    """With `has_twin`, the rows are one net with and without dropout, and each shows what the last gains over it."""
    trials = [Trial(row.label, row.parameters, split, pretraining=row.pretraining) for row in rows]
    found = measure_seeds(lab, trials, [row.seeds for row in rows])
    records: list[Json] = []
    for row, runs, gain in zip(rows, found, gains_of_last(found), strict=True):
        record = {"net": row.label, "paper": row.paper, "ours": mean(runs, "error")}
        if has_top5:
            record["ours, top-5"] = mean(runs, "top5_error")
        if has_twin:
            record["last row's gain"] = gain
        record |= {"training": round(mean(runs, "train_error"), 2), "epochs": row.parameters["max_iter"]}
        if len(runs) > 1:
            record["seeds"] = ", ".join(f"{run['error']:.2f}" for run in runs)
        records.append(record)
    sizes = f"{len(split.y):,} training and {len(split.y_test):,} test rows"
    return Outcome(records, f"Error in per cent; {sizes}. {note}".strip(), comparison=comparison)
