"""The loops of trace extraction: one pass down a frame, which sums every cell and its neuropil.

Each row is moved back by the frame's shift, into a ring of recent rows that stays in the cache.
Cells are summed from the ring, in upright strips as wide as a vector.

A neuropil is the free pixels of a box, less those in the gap around the cell. The free pixels are
added up down each column, once for all boxes. A box is then those running sums along its lower edge
less those along its upper edge, whatever its area. The gap is summed with the cell's strips.

An index cast to uint64 is spared numba's test for a negative one.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.analysis_online.arrays import Floats, Singles
from rigloop.analysis_online.compiled import inlined, kernel
from rigloop.analysis_online.lanes import (
    WIDTH,
    load,
    load_padded,
    only,
    prefetch,
    same,
    store,
    total,
)

Table = NDArray[np.int32]
Words = NDArray[np.uint16]
Box = tuple[int, int, int, int]  # top, bottom, left, right; the bottom and right are outside it

BAND = 16  # rows that are moved before strips are summed, and the most rows of a strip
RING = 2 * BAND
SPAN = 2 * WIDTH  # the most columns of one entry in the table of edges
PIXELS_AHEAD, WEIGHTS_AHEAD = 4096, 2048  # how far ahead memory is asked for
ABOVE, RUNNING = RING, RING + 1  # after the ring: the frame's last row, and the running sums
CELL, LEFT, TOP, ROWS, WEIGHT, GAP = range(6)  # the columns of the table of strips
RIGHT, ROW, SIGN = range(2, 5)  # and, after the first two, of the table of edges


@kernel
def sweep(
    frame: NDArray[Any],
    shift: tuple[float, float],
    view: Box,
    free: Words,
    strips: Table,
    weights: Words,
    gaps: Words,
    edges: Table,
    lines: Singles,
    sums: Floats,
    seen: Floats,
) -> None:
    """Adds the pixels in `view` to `sums`, which is of the cells and then of their neuropils.

    Corrects the whole weights in `seen` for strips that are not all in view. `free` and `gaps` have
    a bit for each pixel. Edges come in order of their rows, and strips of the bands they end in.
    """
    top, bottom, left, right = view
    height, stride, n_cells = len(free), lines.shape[1], len(sums) // 2
    width = len(frame) // height
    whole_y, whole_x = math.ceil(shift[0]), math.ceil(shift[1])
    up, back = same(np.float32(whole_y - shift[0])), same(np.float32(whole_x - shift[1]))
    above, running = ABOVE * stride, RUNNING * stride
    columns = range(left // WIDTH, (right - 1) // WIDTH + 1)  # of vectors
    for column in columns:
        at = (top - 1 + whole_y) * width + whole_x + column * WIDTH
        store(lines, above + column * WIDTH, _between_columns(frame, at, back))
        store(lines, running + column * WIDTH, same(0))
    edge = strip = start = 0
    for y in range(height):
        row, moved = (y + whole_y) * width + whole_x, y % RING * stride
        for column in columns if top <= y < bottom else range(0):
            x = column * WIDTH
            prefetch(frame, row + x + PIXELS_AHEAD)
            below = _between_columns(frame, row + x, back)
            value = below + up * (load(lines, above + x) - below)
            so_far = load(lines, running + x) + only(value, free[y, np.uint64(column)])
            store(lines, above + x, below)
            store(lines, moved + x, value)
            store(lines, running + x, so_far)
        while edge < len(edges) and edges[edge, ROW] <= y:
            x = max(edges[edge, LEFT], left)
            lanes = _first_lanes(min(edges[edge, RIGHT], right) - x)
            along = only(load(lines, running + x), lanes)
            along += only(load(lines, running + x + WIDTH), lanes >> WIDTH)
            sums[np.uint64(n_cells + edges[edge, CELL])] += edges[edge, SIGN] * total(along)
            edge += 1
        if y % BAND == BAND - 1 or y == height - 1:
            while strip < len(strips) and strips[strip, TOP] + strips[strip, ROWS] <= y + 1:
                _sum_strip(lines, view, strips, strip, weights, gaps, start, sums, seen)
                start += strips[strip, ROWS]
                strip += 1


@inlined
def _between_columns(frame: NDArray[Any], at: int, back: Any) -> Any:
    here = load_padded(frame, at)
    return here + back * (load_padded(frame, at - 1) - here)


@inlined
def _first_lanes(n: int) -> int:
    return (1 << min(max(n, 0), SPAN)) - 1


@inlined
def _sum_strip(
    lines: Singles,
    view: Box,
    strips: Table,
    strip: int,
    weights: Words,
    gaps: Words,
    start: int,
    sums: Floats,
    seen: Floats,
) -> None:
    top, bottom, left, right = view
    y, x, rows = strips[strip, TOP], strips[strip, LEFT], strips[strip, ROWS]
    cell, stride = np.uint64(strips[strip, CELL]), lines.shape[1]
    neuropil = cell + np.uint64(len(sums) // 2)
    inside = gap = same(0)
    if top <= y and y + rows <= bottom and left <= x and x + WIDTH <= right:
        for row in range(rows):
            prefetch(weights, (start + row) * WIDTH + WEIGHTS_AHEAD)
            value = load(lines, (y + row) % RING * stride + x)
            inside += value * load(weights, (start + row) * WIDTH)
            gap += only(value, gaps[np.uint64(start + row)])
    else:
        lanes = _first_lanes(right - x) & ~_first_lanes(left - x)
        weight = n_gap = same(0)
        for row in range(max(0, top - y), min(rows, bottom - y)):
            value = load(lines, (y + row) % RING * stride + x)
            inside += value * load(weights, (start + row) * WIDTH)
            gap += only(value, gaps[start + row])
            weight += load(weights, (start + row) * WIDTH)
            n_gap += only(same(1), gaps[start + row])
        inside, gap = only(inside, lanes), only(gap, lanes)
        seen[cell] += total(only(weight, lanes)) - strips[strip, WEIGHT]
        seen[neuropil] -= total(only(n_gap, lanes)) - strips[strip, GAP]
    sums[cell] += total(inside)
    sums[neuropil] -= total(gap)


@kernel
def clip_boxes(boxes: Table, counts: Table, view: Box, seen: Floats) -> None:
    """Takes from `seen` each box's free pixels that are out of view, by their summed-area table.

    A row of `boxes` is a `Box`, then the number of its free pixels.
    """
    for n in range(len(boxes)):
        whole = boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3]
        top, bottom = max(whole[0], view[0]), min(whole[1], view[1])
        left, right = max(whole[2], view[2]), min(whole[3], view[3])
        if top >= bottom or left >= right:
            seen[n] = 0
        elif (top, bottom, left, right) != whole:
            seen[n] += counts[bottom, right] - counts[top, right] - boxes[n, 4]
            seen[n] -= counts[bottom, left] - counts[top, left]


@kernel
def means(sums: Floats, seen: Floats, least: Floats) -> None:
    """Divides `sums` by `seen` in place, or gives NaN where that is under `least`."""
    for n in range(len(least)):
        sums[n] = sums[n] / seen[n] if seen[n] >= least[n] else np.nan
