"""The gradient of a convolution's weights, skipping the zeros of one factor.

    out[o, c, i, j] = Σ sparse[n, y, x, o] × dense[n, y + i - top, x + j - left, c],  over n, y and x

A few lines at a time, each channel o gets a list of its non-zero pixels. Those lines of `dense` are copied as
(line, x, i, c), where all that one pixel multiplies is a single run, over (j, i, c).
"""

from typing import NamedTuple

import numpy as np

from thinned._support.types import Floats
from thinned.kernels import tiles
from thinned.kernels.bits import ceil_div
from thinned.kernels.jit import f32, routine, u64
from thinned.kernels.team import Counters
from thinned.kernels.vector import LINE
from thinned.torch.kernels.elements import Elements, copy_run, copy_transposed, to_element
from thinned.torch.kernels.lists import TILE, Lists, Places, add_listed, append_list, lists_of, table_rows
from thinned.torch.kernels.openmp import parallel, tasks, thread_count
from thinned.torch.kernels.scratch import empty_lists, scratch


class _Plan(NamedTuple):
    height: int  # of the kernel
    width: int
    top: int  # padding
    left: int
    n_lines: int  # at a time


class _Spare(NamedTuple):
    """For each part of the batch."""

    by_channel: Floats  # (parts, channels, pixels): some lines of `sparse`
    table: Floats  # (parts, floats): those of `dense`
    sums: Floats  # (parts, tiles, channels × TILE)


def correlate(sparse: Elements, dense: Elements, padding: tuple[int, int], out: Elements, density: float) -> None:
    """sparse and dense: (images, height, width, channels). out: (sparse's, dense's, height, width), in any layout.

    Each thread adds up its own part of the batch, so the last bits depend on their number, as PyTorch's do.
    """
    (n_listed, n_channels, height, width), line_width, n_parts = out.shape, sparse.shape[2], thread_count()
    n_lines = max(round(table_rows(density) / line_width), 1)
    n_pixels, padded_width = n_lines * line_width, line_width + width - 1
    pixels = np.arange(n_lines * padded_width, dtype=np.int32).reshape(n_lines, -1)[:, :line_width]
    spare = _Spare(
        scratch("by_channel", n_parts, n_listed, LINE * (tiles.ceil_div(n_pixels, LINE) | 1)),
        scratch("table", n_parts, n_lines * padded_width * height * n_channels + TILE),
        scratch("sums", n_parts, tiles.ceil_div(height * width * n_channels, TILE), n_listed * TILE),
    )
    lists, places = empty_lists(n_parts, n_listed, n_listed * n_pixels), pixels.ravel() * (height * n_channels)
    _correlate(n_parts, sparse, dense, _Plan(height, width, *padding, n_lines), places, lists, spare)
    _unpack(n_parts, spare.sums, out)


@parallel
def _correlate(
    counters: Counters,
    member: int,
    sparse: Elements,
    dense: Elements,
    plan: _Plan,
    places: Places,
    all_lists: Lists,
    spare: _Spare,
) -> None:
    n_images, n_rows, line_width, n_listed = sparse.shape
    n_parts, all_lines, pixels = len(spare.sums), n_images * n_rows, sparse.reshape(-1, n_listed)
    for part in tasks(counters, n_parts):
        lists, by_channel, table = lists_of(all_lists, part), spare.by_channel[part], spare.table[part]
        table[:] = 0
        spare.sums[part].reshape(-1)[:] = 0
        stop = all_lines * (part + 1) // n_parts
        for first in range(all_lines * part // n_parts, stop, plan.n_lines):
            lines = range(first, min(first + plan.n_lines, stop))
            copy_transposed(pixels[first * line_width :], by_channel, len(lines) * line_width, n_listed)
            for channel in range(n_listed):
                append_list(lists, channel, by_channel[channel], 0, places, 0, len(lines) * line_width)
            _copy_lines(dense, lines, n_rows, line_width + plan.width - 1, plan, table)
            for tile in range(spare.sums.shape[1]):
                sums = spare.sums[part, tile]
                for channel in range(n_listed):
                    add_listed(sums, channel * TILE, table, tile * TILE, lists, channel, channel + 1)


@routine
def _copy_lines(dense: Elements, lines: range, n_rows: int, padded_width: int, plan: _Plan, table: Floats) -> None:
    """table[line, x, i, c] = dense[n, y + i - top, x - left, c], where line (n, y) has the number n × n_rows + y.

    The columns of padding are never written, and so stay zero.
    """
    _, height, width, n_channels = dense.shape
    columns = range(max(plan.left, 0), min(plan.left + width, padded_width))
    for line in lines:
        image, y = divmod(line, n_rows)
        for i in range(plan.height):
            row = y + i - plan.top
            pixels = dense[image, min(max(row, 0), height - 1)].reshape(-1)
            for x in columns:
                at = (((line - lines.start) * padded_width + x) * plan.height + i) * n_channels
                if 0 <= row < height:
                    copy_run(pixels, (x - plan.left) * n_channels, table, at, n_channels)
                else:
                    table[at : at + n_channels] = 0


@parallel
def _unpack(counters: Counters, member: int, sums: Floats, out: Elements) -> None:
    """out[o, c, i, j] = Σ sums[part, tile, (o, lane)], over the parts, for the lanes (j, i, c) of each tile."""
    n_listed, n_channels, height, width = out.shape
    for task in tasks(counters, ceil_div(n_listed, LINE)):
        for channel in range(task * LINE, min((task + 1) * LINE, n_listed)):
            for j in range(width):
                for i in range(height):
                    taps = out[channel, :, i, j]
                    for c in range(n_channels):
                        tile, lane = divmod(u64((j * height + i) * n_channels + c), u64(TILE))
                        total = f32(0)
                        for part in range(len(sums)):
                            total += sums[u64(part), tile, u64(channel * TILE) + lane]
                        taps[u64(c)] = to_element(total, taps[0])
