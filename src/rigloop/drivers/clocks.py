"""Maps a device's own clock on to `time.perf_counter_ns`."""

import math
from collections import deque
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rigloop.core.time import MILLISECOND, SECOND

CRYSTAL, RESONATOR = 2e-4, 1e-2
"""How far from its nominal rate each kind of clock may run."""

BUCKET_NS = 250 * MILLISECOND
BUCKETS = 80


class DeviceClock:
    """A message can arrive late but never early, so the true line runs under all arrivals.

    The line is fitted to the promptest arrivals of the last 20 s. It is late by the link's
    shortest delay, which cannot be seen from one side.
    """

    def __init__(self, max_drift: float) -> None:
        self._max_drift = max_drift
        self._drift = 0.0
        self._anchor_ns = 0
        self._offset_ns = math.inf  # PC less device, at the anchor
        self._promptest: deque[tuple[int, int]] = deque(maxlen=BUCKETS)  # (device, PC less device)
        self._best = (0, 0)
        self._best_late_ns = math.inf
        self._fitted_ns: int | None = None

    def observe(self, device_ns: int, arrived_ns: int) -> float:
        """Note a stamp's arrival, and return how much later than the line it was."""
        offset_ns = arrived_ns - device_ns
        on_line_ns = offset_ns - self._drift * (device_ns - self._anchor_ns)
        late_ns = on_line_ns - self._offset_ns
        if late_ns < 0:
            self._offset_ns, late_ns = on_line_ns, 0
        if late_ns <= self._best_late_ns:
            self._best, self._best_late_ns = (device_ns, offset_ns), late_ns
        return late_ns

    def to_pc(self, device_ns: int) -> int:
        """Never later than the arrival of a stamp that was just observed."""
        return device_ns + int(self._offset_ns + self._drift * (device_ns - self._anchor_ns))

    def refit(self, device_ns: int) -> None:
        """Call it often, when no edge is waiting. It does its work four times a second."""
        if self._fitted_ns is None:
            self._fitted_ns = device_ns
        if device_ns - self._fitted_ns < BUCKET_NS or self._best_late_ns == math.inf:
            return
        self._promptest.append(self._best)
        self._fitted_ns, self._best_late_ns = device_ns, math.inf
        points = sorted(self._promptest)
        slope = _slope_under(points)
        self._drift = min(max(slope, -self._max_drift), self._max_drift)
        self._anchor_ns = device_ns
        self._offset_ns = min(offset - self._drift * (at - device_ns) for at, offset in points)


def _slope_under(points: list[tuple[int, int]]) -> float:
    """Of the line under all the points that is nearest to them: their lower hull, at its middle."""
    hull: list[tuple[int, int]] = []
    for x, y in points:
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) < (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    middle = (points[0][0] + points[-1][0]) / 2
    spans = ((x1 - x0, y1 - y0) for (x0, y0), (x1, y1) in pairwise(hull) if x0 <= middle < x1)
    run, rise = next(spans, (1, 0))
    return rise / run


class SampleClock:
    """Times for a steady stream that carries none. Samples that never came show as a lag."""

    def __init__(self, rate_hz: float) -> None:
        self._period_ns = SECOND / rate_hz
        self._clock = DeviceClock(CRYSTAL)
        self._index = 0
        self._last_ns = 0
        self._lags_ns: list[float] = []
        self._lagging_since_ns = 0

    def skip(self, count: int) -> None:
        """Leave a gap for samples that are known to be lost."""
        self._index += count

    def stamp(self, count: int, arrived_ns: int) -> tuple[NDArray[np.int64], int]:
        """Rising times for the next samples, and how many earlier ones are now seen to be lost."""
        self._index += count
        lost = self._lost(self._clock.observe(self._device_ns(), arrived_ns), arrived_ns)
        self._index += lost
        end_ns = min(self._clock.to_pc(self._device_ns()), arrived_ns)
        # When the line has just been lowered, squeeze the block rather than go back in time.
        start_ns = max(end_ns - round((count - 1) * self._period_ns), self._last_ns + 1)
        self._last_ns = max(end_ns, start_ns + count - 1)
        if not self._lags_ns:
            self._clock.refit(self._device_ns())
        return start_ns + np.linspace(0, self._last_ns - start_ns, count).astype(np.int64), lost

    def _device_ns(self) -> int:
        return round(self._index * self._period_ns)

    def _lost(self, late_ns: float, arrived_ns: int) -> int:
        """A backlog clears, so a lag that lasts for a second and does not shrink is a loss."""
        if late_ns < 10 * MILLISECOND + 2 * self._period_ns:
            self._lags_ns.clear()
            return 0
        if not self._lags_ns:
            self._lagging_since_ns = arrived_ns
        self._lags_ns.append(late_ns)
        half = len(self._lags_ns) // 2
        if arrived_ns - self._lagging_since_ns < SECOND or half < 5:
            return 0
        before_ns, after_ns = min(self._lags_ns[:half]), min(self._lags_ns[half:])
        self._lags_ns.clear()
        shrinking = after_ns < before_ns - 10 * MILLISECOND - self._period_ns
        return 0 if shrinking else round(after_ns / self._period_ns)
