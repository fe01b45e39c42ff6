"""A convolution that skips the zeros of its input. With flipped weights it also gives the inputs' gradient.

    out[n, y, x, o] = bias[o] + Σ images[n, y + i - top, x + j - left, c] × weights[o, c, i, j],  over c, i and j

The non-zero values of a line of pixels are listed once, and a window of the kernel's width is a stretch of that list.
The lanes run over (i, o), so a window adds to as many output pixels as the kernel is high. The sums are kept
column by column, where those pixels lie side by side.
"""

from typing import NamedTuple

import numpy as np

from thinned._support.types import Floats
from thinned.kernels import tiles
from thinned.kernels.bits import ceil_div
from thinned.kernels.jit import routine, u64
from thinned.kernels.team import Counters
from thinned.kernels.vector import LINE
from thinned.torch.kernels.elements import Elements, add_runs, to_float
from thinned.torch.kernels.lists import GROUP, TILE, Lists, Places, add_listed, append_list, lists_of, table_rows
from thinned.torch.kernels.openmp import parallel, tasks, thread_count
from thinned.torch.kernels.scratch import empty_lists, scratch

_PIXELS = 256  # of a task, at least: enough to repay fetching the weights
FEWEST_ROWS = 32  # of a band, since the lines at its edges are gone through twice


class _Plan(NamedTuple):
    height: int  # of the kernel
    width: int
    top: int  # padding
    left: int
    block: int  # channels at a time
    n_images: int  # of a task
    n_rows: int  # of a task's output
    column: int  # floats in one column of sums


def convolve(
    images: Elements, weights: Elements, bias: Floats, padding: tuple[int, int], out: Elements, density: float
) -> None:
    """images and out: (images, height, width, channels). weights: (outputs, inputs, height, width), in any layout."""
    (n_outputs, n_inputs, height, width), n_threads = weights.shape, thread_count()
    n_blocks = max(round(width * n_inputs / table_rows(density)), 1)
    block = min(tiles.ceil_div(n_inputs, n_blocks * GROUP) * GROUP, n_inputs)
    n_blocks = tiles.ceil_div(n_inputs, block)
    table = scratch("table", tiles.ceil_div(height * n_outputs, TILE), n_blocks, width * block * TILE)
    _pack(n_threads, weights, block, table)

    n_rows = min(out.shape[1], max(FEWEST_ROWS, _PIXELS // out.shape[2]))
    n_images = max(min(_PIXELS // (n_rows * out.shape[2]), len(images) // n_threads), 1)
    # An odd number of cache lines keeps the columns out of each other's places in the cache.
    column = LINE * (tiles.ceil_div((n_rows + 2 * height - 2) * n_outputs + TILE, LINE) | 1)
    plan = _Plan(height, width, *padding, block, n_images, n_rows, column)
    n_pixels = n_images * (n_rows + height - 1) * images.shape[2]
    lists = empty_lists(n_threads, n_blocks * n_pixels, n_pixels * n_inputs)
    places = np.arange(0, images.shape[2] * block * TILE, TILE, dtype=np.int32)
    sums = scratch("sums", n_threads, n_images * out.shape[2] * column)
    _convolve(n_threads, images, table, bias, out, plan, places, lists, sums)


@parallel
def _pack(counters: Counters, member: int, weights: Elements, block: int, table: Floats) -> None:
    """table[tile, b, (j, c, lane)] = weights[o, b × block + c, i, j], for a tile's lanes (height - 1 - i, o)."""
    n_outputs, n_inputs, height, width = weights.shape
    n_tiles, n_blocks, _ = table.shape
    for task in tasks(counters, n_tiles * n_blocks):
        tile, first = task // n_blocks, task % n_blocks * block
        own = table[tile, task % n_blocks]
        own[:] = 0
        for lane in range(min(TILE, height * n_outputs - tile * TILE)):
            from_bottom, output = divmod(tile * TILE + lane, n_outputs)
            taps = weights[output, first : first + block, height - 1 - from_bottom]
            for j in range(width):
                for c in range(min(block, n_inputs - first)):
                    own[u64((j * block + c) * TILE + lane)] = to_float(taps[u64(c), u64(j)])


@parallel
def _convolve(
    counters: Counters,
    member: int,
    images: Elements,
    table: Floats,
    bias: Floats,
    out: Elements,
    plan: _Plan,
    places: Places,
    all_lists: Lists,
    all_sums: Floats,
) -> None:
    """A task is a few small images, or a band of a large one."""
    lists, sums = lists_of(all_lists, member), all_sums[member]
    _, out_height, out_width, n_outputs = out.shape
    n_bands = ceil_div(out_height, plan.n_rows)
    for task in tasks(counters, ceil_div(len(out), plan.n_images) * n_bands):
        first_image, first_row = task // n_bands * plan.n_images, task % n_bands * plan.n_rows
        own = slice(first_image, first_image + plan.n_images)
        rows = range(first_row, min(first_row + plan.n_rows, out_height))
        lines = range(max(rows.start - plan.top, 0), min(rows.stop - plan.top + plan.height - 1, images.shape[1]))
        _list_lines(images[own], lines, plan.block, places, lists)
        sums[:] = 0
        _add_windows(lists, images[own].shape, lines, table, out.shape, rows, plan, sums)
        for image in range(len(out[own])):
            for row in rows:
                for x in range(out_width):
                    at = (image * out_width + x) * plan.column + (row - rows.start + plan.height - 1) * n_outputs
                    add_runs(sums, at, bias, 0, out[first_image + image, row, x], 0, n_outputs)


@routine
def _list_lines(images: Elements, lines: range, block: int, places: Places, lists: Lists) -> None:
    """A list for each (block, image, line, pixel), in that order."""
    number, n_channels = 0, images.shape[3]
    for first in range(0, n_channels, block):
        count = min(block, n_channels - first)
        for image in range(len(images)):
            for line in lines:
                pixels = images[image, line].reshape(-1)
                for x in range(images.shape[2]):
                    append_list(lists, number, pixels, x * n_channels + first, places, x * block, count)
                    number += 1


@routine
def _add_windows(
    lists: Lists,
    shape: tuple[int, ...],
    lines: range,
    table: Floats,
    out_shape: tuple[int, ...],
    rows: range,
    plan: _Plan,
    sums: Floats,
) -> None:
    """One block of one tile of the weights stays in L1 while all the windows go by."""
    n_images, _, line_width, _ = shape
    _, _, out_width, n_outputs = out_shape
    wanted = range((plan.height - 1) * n_outputs, (plan.height - 1 + len(rows)) * n_outputs)  # of a column
    for tile in range(table.shape[0]):
        for block in range(table.shape[1]):
            weights = table[tile, block]
            for image in range(n_images):
                for line in lines:
                    offset = (line + plan.top - rows.start) * n_outputs + tile * TILE
                    if offset + TILE <= wanted.start or offset >= wanted.stop:
                        continue  # these taps reach only rows beyond the edge
                    first = ((block * n_images + image) * len(lines) + line - lines.start) * line_width
                    for x in range(out_width):
                        begin = min(max(x - plan.left, 0), line_width)
                        end = min(max(x - plan.left + plan.width, 0), line_width)
                        at, base = (image * out_width + x) * plan.column + offset, (plan.left - x) * plan.block * TILE
                        add_listed(sums, at, weights, base, lists, first + begin, first + end)
