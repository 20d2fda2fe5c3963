"""Values through time, in bounded memory, and no more of them than a plot has pixels for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class Series:
    """Once it is full, its older half is thinned to an even grid; the newer half stays whole."""

    def __init__(self, limit: int = 1 << 16, dtype: DTypeLike = np.float64) -> None:
        self.added = 0
        self._limit, self._size = limit, 0
        self._times_s = np.empty(0)
        self._values: NDArray[Any] = np.empty(0, dtype)

    @property
    def times_s(self) -> NDArray[Any]:
        return self._times_s[: self._size]

    @property
    def values(self) -> NDArray[Any]:
        return self._values[: self._size]

    @property
    def last_s(self) -> float:
        return float(self._times_s[self._size - 1]) if self._size else 0.0

    def add(self, time_s: float, value: ArrayLike) -> None:
        self.extend([max(time_s, self.last_s)], np.asarray(value)[None])

    def extend(self, times_s: ArrayLike, values: NDArray[Any]) -> None:
        if self._size >= self._limit:
            self._thin()
        end = self._size + len(values)
        if end > len(self._times_s):
            room = max(end, min(2 * end, self._limit))
            self._times_s = np.resize(self._times_s, room)
            self._values = np.resize(self._values, (room, *values.shape[1:]))
        self._times_s[self._size : end], self._values[self._size : end] = times_s, values
        self._size, self.added = end, self.added + len(values)

    def _thin(self) -> None:
        older = self._size - self._limit // 2
        # The step only ever doubles, so a point that stands for its step goes on doing so.
        length_s = max(self._times_s[older - 1] - self._times_s[0], 1e-9)
        step_s = 2 ** np.ceil(np.log2(length_s / (self._limit // 4)))
        thinned = np.unique(self._times_s[:older] // step_s, return_index=True)[1]
        kept = np.concatenate([thinned, np.arange(older, self._size)])
        self._size = len(kept)
        self._times_s[: self._size] = self._times_s[kept]
        self._values[: self._size] = self._values[kept]

    def between(self, start_s: float, end_s: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """With the point before, whose value holds at `start_s`."""
        first, last = np.searchsorted(self.times_s, [start_s, end_s], "right")
        shown = slice(max(0, first - 1), last)
        return self.times_s[shown], self.values[shown]

    def plot(self, start_s: float = 0, end_s: float = np.inf, pixels: int = 500) -> list[Any]:
        return for_plot(*self.between(start_s, end_s), pixels)


def for_plot(times_s: NDArray[Any], values: NDArray[Any], pixels: int = 500) -> list[Any]:
    """Times, then each column. A crowded pixel keeps its lowest, highest and last value."""
    if len(times_s) > 3 * pixels:
        grid_s = np.linspace(times_s[1], times_s[-1], pixels, endpoint=False)
        firsts = np.unique([0, *np.searchsorted(times_s, grid_s)])
        lasts = np.append(firsts[1:], len(times_s)) - 1
        kept = [np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts), values[lasts]]
        values = np.stack(kept, axis=1).reshape(-1, *values.shape[1:])
        times_s = np.stack([times_s[firsts], times_s[firsts], times_s[lasts]], axis=1).ravel()
    return [rounded(times_s), *map(rounded, np.atleast_2d(values.T))]


def rounded(values: ArrayLike) -> Any:
    """As lists, with no more digits than a plot can use."""
    return np.round(np.asarray(values, np.float64), 5).tolist()
