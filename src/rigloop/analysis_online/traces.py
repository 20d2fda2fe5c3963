"""Each cell's fluorescence, and its neuropil's, from a frame that has moved.

The masks are moved, not the frame. Each is cut into upright strips as wide as a vector, and a strip
is interpolated and summed on one way down.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rigloop.analysis_online.arrays import Floats, Integers, Singles, count, pixels
from rigloop.analysis_online.compiled import kernel
from rigloop.analysis_online.lanes import (
    CACHE_LINE_BYTES,
    WIDTH,
    aligned_zeros,
    load,
    load_padded,
    prefetch,
    same,
    total,
)
from rigloop.analysis_online.masks import Patch, cell_patch, checked, neuropil_patches
from rigloop.core.imaging import Mask

LEAST_IN_VIEW = (0.5, 0.1)  # of a cell's weight and of its neuropil's; with less it is missing
FULL_WEIGHT = 65535
ROWS_AHEAD, WEIGHTS_AHEAD = 64, 2048  # how far ahead memory is asked for
PATCH, TOP, LEFT, ROWS, WEIGHT = range(5)  # the columns of the table of strips


class TraceExtractor:
    """Weighted means over `masks`. `rejected` ROIs get no trace, but are not neuropil either."""

    def __init__(
        self,
        masks: Sequence[Mask],
        shape: tuple[int, int],
        neuropil: bool = True,
        rejected: Sequence[Mask] = (),
    ) -> None:
        self.shape = shape = (count(shape[0], "The height"), count(shape[1], "The width"))
        self.n_cells = len(masks)
        masks = [checked(mask, shape, f"Mask {n}") for n, mask in enumerate(masks)]
        patches = [cell_patch(mask) for mask in masks]
        if neuropil:
            rejected = [checked(mask, shape, "A rejected ROI") for mask in rejected]
            patches += neuropil_patches(masks, rejected, shape)
        self._strips, self._weights, wholes = _cut_into_strips(patches)
        self._least = wholes * np.repeat(LEAST_IN_VIEW, self.n_cells)[: len(patches)]
        # Loaded at an offset, this tells which lanes of a strip are within the frame's width.
        self._in_view = np.pad(np.ones(shape[1], np.float32), WIDTH)

    def warm_up(self, dtype: DTypeLike = np.int16) -> None:
        """Compiles, or loads from the cache, what `extract` runs on frames of this type."""
        self.extract(np.zeros(self.shape, dtype))

    def extract(
        self, frame: ArrayLike, shift_px: Sequence[float] = (0, 0)
    ) -> tuple[Floats, Floats]:
        """F of the cells and of their neuropil (zeros without one), for content moved by (dy, dx).

        Pixels that are out of view or NaN are left out. A shift of NaN gives NaN.
        """
        flat, (dy, dx) = pixels(frame, self.shape), shift_px
        traces = np.zeros(2 * self.n_cells)
        if not (abs(dy) < self.shape[0] and abs(dx) < self.shape[1]):
            traces[:] = np.nan
            return traces[: self.n_cells], traces[self.n_cells :]
        sums, seen = self._sums(flat, dy, dx)
        if flat.dtype.kind == "f" and not math.isfinite(sums.sum()):
            valid = np.isfinite(flat).reshape(self.shape)
            sums = self._sums(pixels(np.where(valid, frame, 0), self.shape), dy, dx)[0]
            seen = self._sums(pixels(valid, self.shape), dy, dx)[0]
        _means(sums, seen, self._least, traces)
        return traces[: self.n_cells], traces[self.n_cells :]

    def _sums(self, flat: NDArray[Any], dy: float, dx: float) -> tuple[Floats, Floats]:
        sums, seen = np.zeros(len(self._least)), np.zeros(len(self._least))
        _sum_strips(
            flat, self._in_view, float(dy), float(dx), self._strips, self._weights, sums, seen
        )
        return sums, seen


def _cut_into_strips(patches: Sequence[Patch]) -> tuple[Integers, NDArray[np.uint16], Floats]:
    """The strips, their weights end to end, and each patch's sum."""
    cut, wholes = [], np.zeros(len(patches))
    for n, (top, left, patch) in enumerate(patches):
        if not patch.any():
            continue
        rows, columns = patch.shape
        padded = np.zeros((rows, -(-columns // WIDTH) * WIDTH), np.uint16)
        padded[:, :columns] = np.rint(patch * (FULL_WEIGHT / patch.max()))
        wholes[n] = padded.sum()
        for start in range(0, columns, WIDTH):
            if len(used := np.flatnonzero(padded[:, start : start + WIDTH].any(axis=1))):
                strip = padded[used[0] : used[-1] + 1, start : start + WIDTH]
                cut.append(((n, top + used[0], left + start, len(strip), int(strip.sum())), strip))
    # Down the frame, for the processor's cache, and by length, so that it foresees each loop's end.
    cut.sort(key=lambda each: (each[0][TOP] // 16, each[0][ROWS]))
    strips = np.array([row for row, _ in cut], np.int64).reshape(-1, 5)
    weights = aligned_zeros((int(strips[:, ROWS].sum()), WIDTH), np.uint16)
    if cut:
        np.concatenate([strip for _, strip in cut], out=weights)
    return strips, weights, wholes


@kernel
def _sum_strips(
    frame: NDArray[Any],
    in_view: Singles,
    dy: float,
    dx: float,
    strips: Integers,
    weights: NDArray[np.uint16],
    sums: Floats,
    seen: Floats,
) -> None:
    width = len(in_view) - 2 * WIDTH
    height = len(frame) // width
    whole_y, whole_x = math.floor(dy), math.floor(dx)
    down, right = same(np.float32(dy - whole_y)), same(np.float32(dx - whole_x))
    next_y, next_x = int(dy > whole_y), int(dx > whole_x)
    end = fetched = 0
    line, quota = CACHE_LINE_BYTES // frame.itemsize, 2 * len(frame) // (len(strips) + 1)
    for strip in range(len(strips)):
        patch, rows = strips[strip, PATCH], strips[strip, ROWS]
        top, left = strips[strip, TOP] + whole_y, strips[strip, LEFT] + whole_x
        start, end = end, end + rows * WIDTH
        at = top * width + left
        # The processor foresees reading along a row, but not down a strip.
        wanted = min(len(frame), fetched + quota, at + ROWS_AHEAD * width)
        while fetched < wanted:
            prefetch(frame, fetched)
            fetched += line
        if top >= 0 and top + rows < height and left >= 0 and left + WIDTH < width:
            here = there = above = same(0)
            for row in range(start, end, WIDTH):
                prefetch(weights, row + WEIGHTS_AHEAD)
                below = load(weights, row)
                blend = below + down * (above - below)
                here += blend * load(frame, at)
                there += blend * load(frame, at + 1)
                above, at = below, at + width
            here += down * above * load(frame, at)
            there += down * above * load(frame, at + 1)
            sums[patch] += total(here + right * (there - here))
            seen[patch] += strips[strip, WEIGHT]
        elif -WIDTH < left < width:  # the same, without the rows and lanes that are out of view
            stop = rows if top + rows + next_y <= height else height - next_y - top
            here = there = above = weight = same(0)
            for row in range(-top if top < 0 else 0, stop + 1):
                below = load(weights, start + row * WIDTH) if row < stop else same(0)
                blend = below + down * (above - below)
                here += blend * load_padded(frame, at + row * width)
                there += blend * load_padded(frame, at + row * width + 1)
                above, weight = below, weight + below
            lanes = load(in_view, left + WIDTH) * load(in_view, left + WIDTH + next_x)
            sums[patch] += total((here + right * (there - here)) * lanes)
            seen[patch] += total(weight * lanes)


@kernel
def _means(sums: Floats, seen: Floats, least: Floats, out: Floats) -> None:
    for n in range(len(sums)):
        out[n] = sums[n] / seen[n] if seen[n] >= least[n] else np.nan
