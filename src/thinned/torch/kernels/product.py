"""A matrix product that skips the zeros of its left factor. It serves all three products of a linear layer."""

from typing import NamedTuple

import numpy as np

from thinned._support.types import Floats
from thinned.kernels import tiles
from thinned.kernels.bits import ceil_div
from thinned.kernels.jit import inline, routine
from thinned.kernels.team import Counters
from thinned.kernels.vector import LINE, prefetch, zeros
from thinned.torch.kernels.elements import Elements, copy_run, copy_transposed
from thinned.torch.kernels.lists import TILE, Lists, Places, add_listed, append_list, lists_of, table_rows
from thinned.torch.kernels.openmp import parallel, tasks, thread_count
from thinned.torch.kernels.scratch import empty_lists, scratch

_CHUNK = 64  # rows of the left factor that one task lists
_MOST_CHUNKS = 4  # that one task multiplies: their sums stay in L2, and they share the copying of the right factor
_TASKS_FOR_EACH_THREAD = 3
MOST_LISTED = 2**22  # values of the left factor at a time


class Matrix(NamedTuple):
    stored: Elements  # in C order
    is_transposed: bool = False

    @property
    def T(self) -> Matrix:
        return Matrix(self.stored, not self.is_transposed)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.T.shape if self.is_transposed else self.stored.shape


class _Plan(NamedTuple):
    first_row: int
    n_rows: int
    n_terms: int
    n_columns: int
    block: int  # terms at a time
    n_chunks: int  # for each task that multiplies


def _rows_at_once(n_terms: int) -> int:
    return max(MOST_LISTED // n_terms // _CHUNK, 1) * _CHUNK


def most_tasks(n_rows: int, n_terms: int, n_columns: int) -> int:
    """How many threads a product can keep busy."""
    return tiles.ceil_div(min(n_rows, _rows_at_once(n_terms)), _CHUNK) * tiles.ceil_div(n_columns, TILE)


def multiply(left: Matrix, right: Matrix, bias: Floats, out: Matrix, density: float) -> None:
    """out = left @ right + bias. left: (rows, terms), of about that density. right: (terms, columns)."""
    (n_rows, n_terms), n_columns, n_threads = left.shape, right.shape[1], thread_count()
    n_blocks = tiles.ceil_div(n_terms, table_rows(density))
    block = tiles.ceil_div(n_terms, n_blocks * LINE) * LINE
    places = np.arange(0, block * TILE, TILE, dtype=np.int32)
    tables, sums = scratch("table", n_threads, block * TILE), scratch("sums", n_threads, _MOST_CHUNKS * _CHUNK * TILE)
    most_rows = _rows_at_once(n_terms)
    for first in range(0, n_rows, most_rows):
        count = min(most_rows, n_rows - first)
        affordable = most_tasks(count, n_terms, n_columns) // (_TASKS_FOR_EACH_THREAD * n_threads)
        plan = _Plan(first, count, n_terms, n_columns, block, min(max(affordable, 1), _MOST_CHUNKS))
        lists = empty_lists(tiles.ceil_div(count, _CHUNK) * n_blocks, _CHUNK, _CHUNK * block)
        _multiply(n_threads, left, right, bias, out, plan, places, lists, tables, sums)


@parallel
def _multiply(
    counters: Counters,
    member: int,
    left: Matrix,
    right: Matrix,
    bias: Floats,
    out: Matrix,
    plan: _Plan,
    places: Places,
    lists: Lists,
    tables: Floats,
    sums: Floats,
) -> None:
    """First each block of each chunk is listed. Then a task takes some chunks and one tile of columns."""
    n_blocks, all_chunks = ceil_div(plan.n_terms, plan.block), ceil_div(plan.n_rows, _CHUNK)
    n_listings, n_tiles = all_chunks * n_blocks, ceil_div(plan.n_columns, TILE)
    for task in tasks(counters, n_listings):
        _list(left, plan, task // n_blocks, task % n_blocks, places, lists_of(lists, task), tables[member])
    n_products = ceil_div(all_chunks, plan.n_chunks) * n_tiles
    for task in tasks(counters, n_products, n_listings):
        first_row = task // n_tiles * plan.n_chunks * _CHUNK
        rows = range(first_row, min(first_row + plan.n_chunks * _CHUNK, plan.n_rows))
        _multiply_tile(lists, right, bias, out, plan, rows, task % n_tiles * TILE, tables[member], sums[member])


@routine
def _copy_block(matrix: Matrix, rows: range, columns: range, target: Floats, width: int) -> None:
    """target[i × width + j] = matrix[rows[i], columns[j]]"""
    if matrix.is_transposed:
        block = target[: len(rows) * width].reshape(len(rows), width)
        copy_transposed(matrix.stored[columns.start :, rows.start :], block, len(columns), len(rows))
    else:
        for row in rows:
            copy_run(matrix.stored[row], columns.start, target, (row - rows.start) * width, len(columns))


@inline
def _prefetch_line(matrix: Matrix, row: int, column: int, number: int) -> None:
    """Start to fetch one stored row's share of the block that begins at (row, column)."""
    index = (column + number, row) if matrix.is_transposed else (row + number, column)
    prefetch(matrix.stored, index, zeros(TILE))


@routine
def _list(left: Matrix, plan: _Plan, chunk: int, block: int, places: Places, lists: Lists, spare: Floats) -> None:
    first_row = plan.first_row + chunk * _CHUNK
    rows = range(first_row, min(first_row + _CHUNK, plan.first_row + plan.n_rows))
    terms = range(block * plan.block, min((block + 1) * plan.block, plan.n_terms))
    _copy_block(left, rows, terms, spare, plan.block)
    for row in range(len(rows)):
        append_list(lists, row, spare, row * plan.block, places, 0, len(terms))


@routine
def _multiply_tile(
    lists: Lists,
    right: Matrix,
    bias: Floats,
    out: Matrix,
    plan: _Plan,
    rows: range,
    column: int,
    table: Floats,
    sums: Floats,
) -> None:
    """out[rows, column : column + TILE], by blocks, so that one of `right` stays in L1 while the rows go by."""
    columns, n_blocks = range(column, min(column + TILE, plan.n_columns)), ceil_div(plan.n_terms, plan.block)
    if len(columns) < TILE:  # what the spare lanes hold is thrown away, but subnormal numbers would be slow
        table[:] = 0
        sums[: len(rows) * TILE] = 0
    for row in range(len(rows)):
        copy_run(bias, column, sums, row * TILE, len(columns))
    first_row = plan.first_row + rows.start
    for block in range(n_blocks):
        terms = range(block * plan.block, min((block + 1) * plan.block, plan.n_terms))
        _copy_block(right, terms, columns, table, TILE)
        for chunk in range(rows.start // _CHUNK, ceil_div(rows.stop, _CHUNK)):
            own, done = lists_of(lists, chunk * n_blocks + block), chunk * _CHUNK - rows.start
            for number in range(min(_CHUNK, len(rows) - done)):
                row = done + number
                if block == n_blocks - 1:
                    _prefetch_line(out, first_row, column, row)
                elif row < (TILE if right.is_transposed else plan.block):
                    _prefetch_line(right, terms.stop, column, row)
                add_listed(sums, row * TILE, table, 0, own, number, number + 1)
    if out.is_transposed:
        finished = sums[: len(rows) * TILE].reshape(len(rows), TILE)
        copy_transposed(finished, out.stored[column:, first_row:], len(rows), len(columns))
    else:
        for row in range(len(rows)):
            copy_run(sums, row * TILE, out.stored[first_row + row], column, len(columns))
