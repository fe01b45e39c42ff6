"""The program that each thread of a team runs: batches, made of phases, made of tasks.

A batch's phases are input, forward (one per layer) and loss; in training, backward (one per layer) and
finish follow. How a phase is cut into tasks never changes the order of a sum.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thinned.kernels.bits import ceil_div
from thinned.kernels.jit import inline, kernel
from thinned.kernels.layout import BLOCK, TRAIN, Batch, Entries, Job, Layer, Rows, Rule, Scratch
from thinned.kernels.losses import deliver
from thinned.kernels.records import layer_at
from thinned.kernels.tasks import backward, finish, forward, is_listed, is_wide
from thinned.kernels.team import Board, claim_task, report_done
from thinned.kernels.thin import copy_rows, list_entries, thin

_INPUT, _FORWARD, _LOSS, _BACKWARD, _FINISH = range(5)
_TASKS_PER_THREAD = 4  # enough to even out the load
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 32, 256  # in a forward task: to reuse the weights; to keep the sums in L2


@inline
def _part(total: int, parts: int, index: int) -> range:
    return range(total * index // parts, total * (index + 1) // parts)


@inline
def _phase(number: int, depth: int) -> tuple[int, int]:
    """The kind of a batch's nth phase, and the layer that it works on."""
    if number == 0:
        return _INPUT, 0
    if number <= depth:
        return _FORWARD, number - 1
    if number == depth + 1:
        return _LOSS, depth - 1
    if number <= 2 * depth + 1:
        return _BACKWARD, 2 * depth + 1 - number
    return _FINISH, 0


@inline
def _cut(kind: int, layer: Layer, level: int, depth: int, listed: bool, size: int, threads: int) -> tuple[int, int]:
    """A phase's pieces (tiles forward, runs of blocks backward, layers to finish), and the parts of each."""
    wanted, tiles = _TASKS_PER_THREAD * threads if threads > 1 else 1, len(layer.weights.values)
    if kind == _FORWARD:
        pieces = tiles if is_wide(layer) else 1
        parts = min(ceil_div(wanted, pieces), ceil_div(size, _FEWEST_EXAMPLES))
        return pieces, max(parts, ceil_div(size, _MOST_EXAMPLES))
    if kind == _BACKWARD:
        pieces = min(len(layer.squares), 4 * wanted)
        # Above the first layer, one task must sum an input's gradient over all the tiles.
        return pieces, 1 if level else min(tiles, ceil_div(wanted, pieces))
    if kind == _FINISH:
        return depth, threads
    if kind == _INPUT:
        return 1, 1 if listed else max(threads, ceil_div(size, 2 * _FEWEST_EXAMPLES))
    return 1, threads


@kernel
def run(table: NDArray[np.int64], arguments: tuple[tuple[Any, ...], ...], board: Board) -> None:
    """The named tuples come as plain ones, as Numba takes longer to check their names than to predict a row."""
    entries, data, rule = Entries(*arguments[0]), Rows(*arguments[1]), Rule(*arguments[2])
    job, scratch = Job(*arguments[3]), Scratch(*arguments[4])
    depth, training, phase_start = len(table), job.mode == TRAIN, 0
    for number in range(ceil_div(len(job.order), job.batch_size)):
        start = number * job.batch_size
        rows = job.order[start : start + job.batch_size]
        step, rate = (job.first_step + number, job.rates[number]) if training else (job.first_step, 0.0)
        batch = Batch(job.mode, job.seed, step, start, len(rows), rate)
        for phase in range(2 * depth + 3 if training else depth + 2):
            kind, level = _phase(phase, depth)
            layer, listed = layer_at(table, level), is_listed(level, entries)
            pieces, parts = _cut(kind, layer, level, depth, listed, batch.size, job.n_threads)
            while True:
                task = claim_task(board, phase_start, phase_start + pieces * parts)
                if task < 0:
                    break
                piece, part = divmod(task, parts)
                examples = _part(batch.size, parts, part)
                if kind == _INPUT and listed:
                    list_entries(data, rows, batch, layer.below, entries)
                elif kind == _INPUT:
                    copy_rows(data, rows, examples, layer.below)
                    thin(layer.below, batch, examples, range(len(layer.squares)), scratch.noise)
                elif kind == _FORWARD:
                    blocks = forward(layer, level, entries, piece, examples)
                    if level < depth - 1:
                        thin(layer.above, batch, examples, blocks, scratch.noise)
                elif kind == _LOSS:
                    deliver(layer.above, data, job, batch, examples)
                elif kind == _BACKWARD:
                    n_inputs = entries.n_seen[0] if listed and rule.lazy else layer.below.size
                    blocks = _part(ceil_div(n_inputs, BLOCK), pieces, piece)
                    tiles = _part(len(layer.weights.values), parts, part)
                    backward(layer, level, entries, rule, batch, blocks, tiles, scratch)
                else:
                    finished = layer_at(table, piece)
                    finish(finished, piece, rule, batch, _part(len(finished.weights.values), parts, part), scratch)
                report_done(board)
            phase_start += pieces * parts
