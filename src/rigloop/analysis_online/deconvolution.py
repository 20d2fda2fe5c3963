"""From ΔF/F to non-negative activity, for an indicator that decays exponentially.

The fit is the least-squares one of Friedrich, Zhou & Paninski (2017), known as OASIS. A trace is a
run of pools, each one jump followed by free decay. A pool that starts under the tail of the one
before it would need a negative jump, so the two are merged.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rigloop.analysis_online.arrays import Floats, Integers, count, numbers, one_per_cell, positive
from rigloop.analysis_online.compiled import inlined, kernel
from rigloop.core.errors import BadInput

# A pool's height is SUM / WEIGHT, and FADE is how much of that is left when the next one starts.
SUM, WEIGHT, FADE, START = range(4)
LIVE_POOLS = 16  # live, jumps older than this many are settled
CELLS_AT_ONCE = 16


def deconvolve(dff: ArrayLike, rate_hz: float, tau_s: float) -> NDArray[np.floating[Any]]:
    """The jump in ΔF/F at each sample of a whole recording. Time is on axis 0; NaN stays NaN."""
    decay = _decay_per_sample(rate_hz, tau_s)
    traces = numbers(dff, "dff")
    if traces.ndim == 0:
        raise BadInput("dff is a single number. Give a trace, or an array of samples × cells.")
    columns = traces.reshape(len(traces), math.prod(traces.shape[1:]))
    activity = np.empty(columns.shape, np.float32 if traces.dtype == np.float32 else np.float64)
    pools = np.empty((len(columns) + 1, 4))
    for first in range(0, columns.shape[1], CELLS_AT_ONCE):
        cells = slice(first, first + CELLS_AT_ONCE)
        rows = np.array(columns[:, cells].T, np.float64, order="C")
        _fit_whole(rows, decay, pools)
        activity[:, cells] = rows.T
    return activity.reshape(traces.shape)


class CausalDeconvolution:
    """Live activity: how far each sample rises above the decay of the fit to those before it."""

    def __init__(self, n_cells: int, rate_hz: float, tau_s: float) -> None:
        self.n_cells = count(n_cells, "n_cells")
        self._decay = _decay_per_sample(rate_hz, tau_s)
        self._pools = np.zeros((self.n_cells * LIVE_POOLS, 3))
        self._tops = np.arange(self.n_cells, dtype=np.int64) * LIVE_POOLS
        self._pools[self._tops, WEIGHT] = 1

    def update(self, dff: ArrayLike) -> Floats:
        sample = one_per_cell(dff, self.n_cells, "dff")
        _fit_latest(sample, self._decay, self._pools, self._tops)
        return sample


def _decay_per_sample(rate_hz: float, tau_s: float) -> float:
    return math.exp(-1 / positive(rate_hz, "rate_hz") / positive(tau_s, "tau_s"))


@inlined
def _absorb(pools: Floats, floor: int, top: int, value: float, decay: float) -> int:
    """Adds a sample to the pools from `floor` to `top`, and returns the new top.

    The pool at `floor` is settled. One that falls under its tail is no jump, and joins that tail.
    """
    total, weight, fade = value, 1.0, decay
    while total * pools[top, WEIGHT] <= pools[top, SUM] * pools[top, FADE] * weight:
        before = pools[top, FADE]
        fade *= before
        if top == floor:
            pools[top, FADE] = fade
            return top
        total = pools[top, SUM] + before * total
        weight = pools[top, WEIGHT] + before * before * weight
        top -= 1
    top += 1
    pools[top, SUM], pools[top, WEIGHT], pools[top, FADE] = total, weight, fade
    return top


@kernel
def _fit_whole(traces: Floats, decay: float, pools: Floats) -> None:
    """Overwrites each row of `traces` with its jumps."""
    for cell in range(len(traces)):
        top, first = 0, -1
        pools[0, SUM], pools[0, WEIGHT], pools[0, FADE] = 0.0, 1.0, 0.0
        for t in range(traces.shape[1]):
            value = traces[cell, t]
            if abs(value) < np.inf:
                first = t if first < 0 else first
                pools[top + 1, START] = t
                top = _absorb(pools, 0, top, value, decay)
                traces[cell, t] = 0.0
            else:
                pools[top, FADE] *= decay
                traces[cell, t] = np.nan
        tail = 0.0
        for pool in range(1, top + 1):
            height, start = pools[pool, SUM] / pools[pool, WEIGHT], int(pools[pool, START])
            if start > first and height > tail:  # what is there at the start rose earlier
                traces[cell, start] = height - tail
            tail = height * pools[pool, FADE]


@kernel
def _fit_latest(sample: Floats, decay: float, pools: Floats, tops: Integers) -> None:
    """Overwrites `sample` with each cell's jump."""
    for cell in range(len(sample)):
        value, floor, top = sample[cell], cell * LIVE_POOLS, tops[cell]
        if not abs(value) < np.inf:
            pools[top, FADE] *= decay
            sample[cell] = np.nan
            continue
        if top == floor + LIVE_POOLS - 1:
            top -= LIVE_POOLS // 2
            for pool in range(floor, top + 1):
                for field in range(3):
                    pools[pool, field] = pools[pool + LIVE_POOLS // 2, field]
        jump = value - pools[top, SUM] / pools[top, WEIGHT] * pools[top, FADE]
        sample[cell] = jump if jump > 0 else 0.0
        tops[cell] = _absorb(pools, floor, top, value, decay)
