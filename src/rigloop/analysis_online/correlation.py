"""The loops of motion correction: binning a frame, and correlating it at a few shifts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.analysis_online.arrays import Floats, Singles
from rigloop.analysis_online.compiled import kernel
from rigloop.analysis_online.lanes import WIDTH, load, load_padded, same, total

_FIRST_LANES = np.repeat(np.array([1, 0], np.float32), WIDTH)


@kernel
def bin_frame(frame: NDArray[Any], width: int, side: int, line: Singles, out: Singles) -> float:
    """Fills `out` with the means of squares of `side` pixels, and returns the mean of those."""
    whole = 0.0
    for y in range(out.shape[0]):
        for x in range(width):
            line[x] = 0
        for step in range(side):
            row = frame[(y * side + step) * width :]
            for x in range(width):
                line[x] += row[x]
        for x in range(out.shape[1]):
            out[y, x] = 0
        for step in range(side):
            for x in range(out.shape[1]):
                out[y, x] += line[np.uint64(x * side + step)]
        part = 0.0
        for x in range(out.shape[1]):
            out[y, x] *= np.float32(1 / (side * side))
            part += out[y, x]
        whole += part
    return whole / out.size


@kernel
def correlate_nine(
    frame: NDArray[Any],
    level: float,
    box: tuple[int, int, int, int],
    template: Singles,
    place: tuple[int, int],
    out: Floats,
) -> tuple[float, float]:
    """Correlates a box of the frame, less `level`, with the template moved by −1, 0 and 1 pixel.

    `box` is its first pixel, the frame's width, and its rows and columns. `place` is the template's
    pixel under the first, and its width. The template must go on for a row and a vector past the
    box. Returns the sum of the box and of its squares.
    """
    first, width, rows, columns = box
    under, step = place
    offset = same(np.float32(level))
    a = b = c = d = e = f = g = h = i = sums = squares = same(0)
    for y in range(rows):
        for x in range(0, columns, WIDTH):
            value = load_padded(frame, first + y * width + x) - offset
            if columns - x < WIDTH:
                value *= load(_FIRST_LANES, WIDTH - (columns - x))
            at = under + y * step + x
            a += value * load(template, at + step + 1)
            b += value * load(template, at + step)
            c += value * load(template, at + step - 1)
            d += value * load(template, at + 1)
            e += value * load(template, at)
            f += value * load(template, at - 1)
            g += value * load(template, at - step + 1)
            h += value * load(template, at - step)
            i += value * load(template, at - step - 1)
            sums += value
            squares += value * value
    out[0, 0], out[0, 1], out[0, 2] = total(a), total(b), total(c)
    out[1, 0], out[1, 1], out[1, 2] = total(d), total(e), total(f)
    out[2, 0], out[2, 1], out[2, 2] = total(g), total(h), total(i)
    return total(sums), total(squares)


@kernel
def correlate_widely(
    frame: Singles, level: float, width: int, template: Singles, out: Floats
) -> tuple[int, int, float, float]:
    """Fills `out`, whose sides are odd multiples of 3, with the correlation at each shift.

    The template has a margin of half of `out` all round. Returns the row and column of the peak,
    and the highest value and the rms of those that are not on its slopes.
    """
    reach_y, reach_x = out.shape[0] // 2, out.shape[1] // 2
    box, step = (0, width, len(frame) // width, width), width + 2 * reach_x
    for y in range(0, out.shape[0], 3):
        for x in range(0, out.shape[1], 3):
            under = (2 * reach_y - y - 1) * step + 2 * reach_x - x - 1
            correlate_nine(frame, level, box, template, (under, step), out[y : y + 3, x : x + 3])
    best_y = best_x = 0
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            if out[y, x] > out[best_y, best_x]:
                best_y, best_x = y, x
    rival = squares = n = 0.0
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            if abs(y - best_y) > 2 or abs(x - best_x) > 2:
                rival = out[y, x] if out[y, x] > rival else rival
                squares, n = squares + out[y, x] * out[y, x], n + 1
    return best_y, best_x, rival, (squares / n) ** 0.5
