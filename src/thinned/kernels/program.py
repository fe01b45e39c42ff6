"""The program that each thread of a team runs: batches, made of phases, made of tasks.

A batch's phases are input, forward (one per layer) and output; in training, backward (one per layer) and
finish follow. How a phase is cut into tasks never changes the order of a sum.
"""

from typing import Any

from thinned._support.types import Floats
from thinned.kernels.bits import ceil_div
from thinned.kernels.jit import inline, slow_kernel
from thinned.kernels.layout import BLOCK, Batch, Entries, Job, Layer, Rows, Rule, Scratch
from thinned.kernels.losses import compute_losses
from thinned.kernels.records import Table, layer_at
from thinned.kernels.tasks import backward, copy_outputs, finish, forward, is_wide
from thinned.kernels.team import Counters, claim_task, report_done, wait_for_phase
from thinned.kernels.thin import copy_rows, list_entries, thin

_INPUT, _FORWARD, _OUTPUT, _BACKWARD, _FINISH = range(5)
_Tuples = tuple[tuple[Any, ...], ...]
_TASKS_PER_THREAD = 4  # enough to even out the load
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 32, 256  # in a forward task: to reuse the weights; to keep the sums in L2


@inline
def _part(total: int, n_parts: int, part: int) -> range:
    """One of `n_parts` nearly equal parts of range(total)."""
    return range(total * part // n_parts, total * (part + 1) // n_parts)


@inline
def _phase(number: int, depth: int) -> tuple[int, int]:
    """The kind of a batch's nth phase, and the layer that it works on."""
    if number == 0:
        return _INPUT, 0
    if number <= depth:
        return _FORWARD, number - 1
    if number == depth + 1:
        return _OUTPUT, depth - 1
    if number <= 2 * depth + 1:
        return _BACKWARD, 2 * depth + 1 - number
    return _FINISH, 0


@inline
def _cut(kind: int, layer: Layer, level: int, depth: int, csr: bool, size: int, threads: int) -> tuple[int, int]:
    """The number of chunks in a phase, and of parts in each chunk. A task is one part of one chunk.

    phase           a chunk is                        its parts divide
    input, output   the batch                         the examples
    forward         a wide tile, or all narrow ones   the examples
    backward        a run of blocks                   the tiles
    finish          a share of each layer's tiles     the layers
    """
    n_wanted = _TASKS_PER_THREAD * threads if threads > 1 else 1
    n_tiles = len(layer.weights.values)
    if kind == _FORWARD:
        n_chunks = n_tiles if is_wide(layer) else 1
        n_parts = min(ceil_div(n_wanted, n_chunks), ceil_div(size, _FEWEST_EXAMPLES))
        return n_chunks, max(n_parts, ceil_div(size, _MOST_EXAMPLES))
    if kind == _BACKWARD:
        n_chunks = min(len(layer.below.survivors), 4 * n_wanted)
        # Above the first layer, one task must sum an input's gradient over all the tiles.
        return n_chunks, 1 if level else min(n_tiles, ceil_div(n_wanted, n_chunks))
    if kind == _FINISH:
        return threads, depth
    if kind == _INPUT:
        return 1, 1 if csr else max(threads, ceil_div(size, 2 * _FEWEST_EXAMPLES))
    return 1, threads


@slow_kernel
def run(
    table: Table, arguments: _Tuples, learning: _Tuples | None, noise: Floats, member: int, counters: Counters
) -> None:
    """Take this thread's share of a job. For each batch of its rows:

        values = noise × activation(values below @ weights + bias)      level by level: (examples, units)
        job.results = the last sums or, in training, the losses         (rows, outputs) or (rows, 1)
        weights and biases take a step on the batch's mean loss         in training, from the top layer down

    `arguments` holds an `Entries`, a `Rows` and a `Job`; `learning` a `Rule` and a `Scratch`. They come as plain
    tuples, as Numba takes longer to check their names than to predict a row. `noise` is room for one example's.

    Where `learning` is None, Numba leaves out the branches that test it. So prediction compiles no training code.
    """
    entries, data, job = Entries(*arguments[0]), Rows(*arguments[1]), Job(*arguments[2])
    depth = len(table)
    training = learning is not None
    n_earlier = 0  # tasks in each thread's queue, before the current phase
    for number in range(ceil_div(len(job.order), job.batch_size)):
        start = number * job.batch_size
        rows = job.order[start : start + job.batch_size]
        step, rate = (job.first_step + number, job.rates[number]) if training else (job.first_step, 0.0)
        batch = Batch(job.mode, job.seed, step, start, len(rows), rate)
        for phase in range(2 * depth + 3 if training else depth + 2):
            kind, level = _phase(phase, depth)
            layer = layer_at(table, level)
            csr = level == 0 and len(entries.starts) > 0  # the layer's inputs stay sparse, in `entries`
            n_chunks, n_parts = _cut(kind, layer, level, depth, csr, batch.size, job.n_threads)
            length, n_done = ceil_div(n_chunks * n_parts, job.n_threads), 0
            wait_for_phase(counters, n_earlier)
            while True:
                task = claim_task(counters, member, n_earlier, length)
                if task < 0:
                    break
                n_done += 1
                if task >= n_chunks * n_parts:  # it only evens out the queues
                    continue
                chunk, part = divmod(task, n_parts)
                examples = _part(batch.size, n_parts, part)
                if kind == _INPUT and csr:
                    list_entries(data, rows, batch, layer.below, entries)
                elif kind == _INPUT:
                    copy_rows(data, rows, examples, layer.below)
                    thin(layer.below, batch, examples, range(len(layer.below.survivors)), noise)
                elif kind == _FORWARD:
                    blocks = forward(layer, csr, entries, chunk, examples)
                    if level < depth - 1:
                        thin(layer.above, batch, examples, blocks, noise)
                elif learning is None:
                    copy_outputs(layer.above, job.results, start, examples)
                elif kind == _OUTPUT:
                    compute_losses(layer.above, data, job, batch, examples)
                elif kind == _BACKWARD:
                    rule, scratch = Rule(*learning[0]), Scratch(*learning[1])
                    n_inputs = entries.n_seen[0] if csr and rule.lazy else layer.below.size
                    blocks = _part(ceil_div(n_inputs, BLOCK), n_chunks, chunk)
                    tiles = _part(len(layer.weights.values), n_parts, part)
                    backward(layer, csr, entries, rule, batch, blocks, tiles, scratch)
                else:
                    rule, scratch, finished = Rule(*learning[0]), Scratch(*learning[1]), layer_at(table, part)
                    finish(finished, part, rule, batch, _part(len(finished.weights.values), n_chunks, chunk), scratch)
            report_done(counters, n_done)
            n_earlier += length
