"""The buffers for passing batches through a net, and the one place from which the kernel is called."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from thinned._support.types import Doubles, Floats, RowNumbers
from thinned.kernels import program
from thinned.kernels.activations import ACTIVATIONS
from thinned.kernels.jit import bound
from thinned.kernels.layout import BLOCK, PREDICT, ROWS, SAMPLE, TRAIN, Entries, Job, Layer, Rule, Scratch, Units
from thinned.kernels.losses import LOSSES, TAKE_LABELS
from thinned.kernels.masks import drop_threshold, noise_gain
from thinned.kernels.records import tabulate
from thinned.kernels.rows import CheckedRows
from thinned.kernels.team import Counters, new_counters, run_team
from thinned.kernels.tiles import Tiles, aligned_zeros, ceil_div
from thinned.kernels.vector import LINE, WIDE

_LISTED_WIDTH, _LISTED_SHARE = 2048, 0.04  # sparse input that is wider, or emptier, is never spread out into dense rows
_PREDICTION_BATCH = 256
# Work is counted in weights × rows.
_WORK_PER_CALL = 2**34  # a fraction of a second, so that Ctrl-C stays live
_WORK_PER_BATCH, _WORK_PER_START = 2**23, 2**25  # what pays for one more thread's barriers, and for starting it
_ROWS_PER_UPDATE = 24  # whose products cost as much as a step of SGD; Adam costs twice that
_NO_RATES = np.empty(0)


class Noise(NamedTuple):
    """The dropout on one layer's inputs."""

    rate: float = 0.0
    gaussian: bool = False
    classic: bool = False

    @property
    def test_gain(self) -> float:
        return 1 - self.rate if self.classic else 1.0


def _units(level: int, count: int, activation: str, noise: Noise, capacity: int, with_deltas: bool) -> Units:
    padded = ceil_div(count, WIDE) * WIDE + LINE  # off a power of two, or rows would share cache sets
    return Units(
        level=level,
        size=count,
        activation=ACTIVATIONS[activation if level else "identity"],
        values=aligned_zeros(capacity, padded),
        survivors=np.zeros((ceil_div(count, BLOCK), capacity), np.uint64),
        deltas=aligned_zeros(capacity + 1 if with_deltas else 0, padded),
        threshold=np.uint32(drop_threshold(noise.rate)),
        gain=np.float32(1 if noise.classic else noise_gain(noise.rate, noise.gaussian)),
        gaussian=noise.gaussian,
        test_gain=np.float32(noise.test_gain),
    )


def _entries(n_starts: int, n_entries: int, n_inputs: int) -> Entries:
    return Entries(
        starts=np.zeros(n_starts, np.int64),
        inputs=np.empty(n_entries, np.uint32),
        examples=np.empty(n_entries, np.uint32),
        values=np.empty(n_entries, np.float32),
        first=np.full(n_inputs, -1, np.int64),
        following=np.empty(n_entries, np.int64),
        seen=np.empty(n_entries, np.uint32),
        n_seen=np.zeros(1, np.int64),
    )


def _scratch(batch_size: int) -> Scratch:
    n_words = ceil_div(batch_size, BLOCK)
    n_positions = BLOCK * (batch_size + ROWS * n_words)
    return Scratch(
        inputs=np.zeros(BLOCK, np.int64),
        words=np.zeros((n_words + 1, BLOCK), np.uint64),
        bounds=np.zeros(n_words * BLOCK + 1, np.int64),
        examples=np.zeros(n_positions, np.uint32),
        values=aligned_zeros(n_positions),
        listed_gradients=aligned_zeros(n_positions),
        weight_gradients=aligned_zeros(BLOCK, WIDE),
        transposed=aligned_zeros(WIDE, BLOCK),
        dense_gradients=aligned_zeros(batch_size + ROWS, BLOCK),
    )


_NO_ENTRIES = _entries(0, 0, 0)


def _checked_order(data: CheckedRows, rows: RowNumbers) -> RowNumbers:
    order = np.array(rows, np.int64)
    if len(order) and order.view(np.uint64).max() >= data.n_rows:  # a negative number counts as huge
        raise IndexError(f"row numbers must be from 0 to {data.n_rows - 1}")
    return order


class Workspace:
    """Runs a net for one caller at a time. It trains only if it is given a batch size.

    With a `first_level` above 0 the tiles are the top of a net, and the inputs are the sums of that level.
    """

    def __init__(
        self,
        tiles: Sequence[Tiles],
        activation: str,
        noise: Sequence[Noise],
        batch_size: int = 0,
        learning_rates: Sequence[float] = (),
        max_norm: float | None = None,
        first_level: int = 0,
    ) -> None:
        if any(below.n_outputs != above.n_inputs for below, above in pairwise(tiles)):
            raise ValueError(f"layers of shapes {[(t.n_inputs, t.n_outputs) for t in tiles]} do not connect")
        self._batch_size = batch_size
        capacity = max(ceil_div(batch_size, BLOCK) * BLOCK, _PREDICTION_BATCH)
        self._n_weights = sum(layer.n_inputs * max(layer.n_outputs, LINE) for layer in tiles)
        trains = batch_size > 0
        levels = [
            _units(level, layer.n_inputs, activation, its_noise, capacity, with_deltas=trains and level > 0)
            for level, (layer, its_noise) in enumerate(zip(tiles, noise, strict=True), first_level)
        ]
        levels.append(_units(first_level + len(tiles), tiles[-1].n_outputs, "identity", Noise(), capacity, trains))
        levels[-1].survivors[:] = ~np.uint64(0)  # outputs are never thinned, and any may have a delta
        self._layers = [
            Layer(
                below=levels[level],
                above=levels[level + 1],
                weights=layer.weights,
                bias=layer.bias,
                scale=layer.scale,
                squares=aligned_zeros(ceil_div(layer.n_inputs, BLOCK), len(layer.scale)),
                rate_factor=float(learning_rates[level] if trains else 0),
                max_norm=float(max_norm if max_norm and layer is not tiles[-1] else 0),
            )
            for level, layer in enumerate(tiles)
        ]
        self._table = tabulate(self._layers)
        self._scratch: list[Scratch] = []  # for each thread, like the noise
        self._noise: list[Floats] = []

    def outputs(
        self, data: CheckedRows, rows: RowNumbers | None = None, n_threads: int = 1, seed: int | None = None
    ) -> Floats:
        """The last layer's sums: with dropout off or, given a seed, from the one thinned net that it stands for."""
        order = np.arange(data.n_rows, dtype=np.int64) if rows is None else _checked_order(data, rows)
        results = np.empty((len(order), self._layers[-1].above.size), np.float32)
        mode, key = (PREDICT, np.uint64(0)) if seed is None else (SAMPLE, np.uint64(seed))
        chunk = _PREDICTION_BATCH * ceil_div(_WORK_PER_CALL, self._n_weights * _PREDICTION_BATCH)
        for start in range(0, len(order), chunk):
            part = slice(start, start + chunk)
            job = Job(mode, order[part], _PREDICTION_BATCH, key, 0, 0, _NO_RATES, results[part], n_threads)
            self._run(data, None, job)
        return results

    def outputs_of_row(self, X: np.ndarray) -> Floats:
        """The same for a dense X of one row, with dropout off. Making the kernel's arguments would take longer."""
        row, results, counters, run = self._for_one_row
        if X.shape != row.shape:
            return self.outputs(CheckedRows(X))
        row[...] = X
        counters.fill(0)
        run()
        return results.copy()

    @cached_property
    def _for_one_row(self) -> tuple[Floats, Floats, Counters, Callable[[], None]]:
        row, results = (
            np.zeros((1, units.size), np.float32) for units in (self._layers[0].below, self._layers[-1].above)
        )
        job = Job(PREDICT, np.zeros(1, np.int64), _PREDICTION_BATCH, np.uint64(0), 0, 0, _NO_RATES, results, 1)
        shared, counters = (tuple(_NO_ENTRIES), tuple(CheckedRows(row).arrays), tuple(job)), new_counters(1)
        return row, results, counters, bound(program.run, self._table, shared, None, self._new_noise(), 0, counters)

    def _new_noise(self) -> Floats:
        return aligned_zeros(max(layer.below.size for layer in self._layers) + BLOCK)

    def train(
        self,
        data: CheckedRows,
        rows: RowNumbers,
        schedule: Doubles,
        loss: str,
        rule: Rule,
        seed: int,
        first_step: int,
        n_threads: int,
        quantile: float = 0.5,
    ) -> Floats:
        """Take a step for each batch of rows, at `schedule` times the learning rates. Returns each row's loss."""
        order = _checked_order(data, rows)
        top = self._layers[-1]
        if len(schedule) != ceil_div(len(order), self._batch_size):
            raise ValueError(f"{len(order)} rows in batches of {self._batch_size} do not make {len(schedule)} steps")
        labels_fit = 0 < data.n_classes <= top.above.size
        targets_fit = data.arrays.targets.shape == (data.n_rows, top.above.size)
        if not (labels_fit if loss in TAKE_LABELS else targets_fit):
            raise ValueError(f"the targets do not suit a net with {top.above.size} outputs")
        if not len(top.weights.variance if rule.adam else top.weights.velocity):
            raise ValueError("these layers have no room for the optimiser's moments")
        losses = np.empty((len(order), 1), np.float32)
        rates = np.array(schedule, np.float64)
        job = Job(TRAIN, order, self._batch_size, np.uint64(seed), first_step, LOSSES[loss], rates, losses, n_threads)
        self._run(data, rule, job._replace(quantile=quantile))
        return losses[:, 0]

    def _run(self, data: CheckedRows, rule: Rule | None, job: Job) -> None:
        n_inputs = self._layers[0].below.size
        if data.n_columns != n_inputs:
            raise ValueError(f"X has {data.n_columns} columns, but the net takes {n_inputs}")
        batch_size = min(job.batch_size, len(job.order))
        entries = _NO_ENTRIES
        is_mostly_empty = len(data.arrays.data) < _LISTED_SHARE * data.n_rows * data.n_columns
        if data.is_sparse and (data.n_columns > _LISTED_WIDTH or is_mostly_empty):
            entries = _entries(batch_size + 1, batch_size * data.longest_row + 1, n_inputs if rule else 0)
        elif rule and rule.lazy:
            raise ValueError("lazy updates need wide sparse input")
        work = self._n_weights * batch_size
        if rule:
            work += self._n_weights * _ROWS_PER_UPDATE * (2 if rule.adam else 1)
        n_useful = work * min(1 / _WORK_PER_BATCH, ceil_div(len(job.order), job.batch_size) / _WORK_PER_START)
        n_threads = max(1, min(job.n_threads, int(n_useful)))
        while len(self._noise) < n_threads:
            self._noise.append(self._new_noise())
        while rule and len(self._scratch) < n_threads:
            self._scratch.append(_scratch(self._batch_size))
        arguments = (tuple(entries), tuple(data.arrays), tuple(job._replace(n_threads=n_threads)))

        def take_share(counters: Counters, member: int) -> None:
            learning = None if rule is None else (tuple(rule), tuple(self._scratch[member]))
            program.run(self._table, arguments, learning, self._noise[member], member, counters)

        run_team(n_threads, take_share)
