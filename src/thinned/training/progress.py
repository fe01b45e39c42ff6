"""The progress bar, on standard error."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from thinned._support.terminal import console
from thinned.training.run import Run


def _status(run: Run) -> str:
    if not run.history:
        return "epoch 1"
    last = run.history[-1]
    held_out = "" if math.isnan(last["validation_loss"]) else f", validation {last['validation_loss']:.4f}"
    return f"epoch {last['epoch']}: loss {last['train_loss']:.4f}{held_out}"


@contextmanager
def progress_bar(runs: Sequence[Run]) -> Iterator[Callable[[Run], None]]:
    """Gives a function to call whenever a run has moved on."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = (
        "{task.description}",
        BarColumn(24),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console(), refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task(_status(runs[0]), total=len(runs), completed=int(sum(run.progress for run in runs)))
        yield lambda moved: bar.update(task, description=_status(moved), completed=sum(run.progress for run in runs))
