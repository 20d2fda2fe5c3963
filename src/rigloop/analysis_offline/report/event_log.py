"""A session's events as arrays, for picking out a few kinds from very many."""

from typing import Any

import h5py
import msgspec
import numpy as np

from rigloop.analysis_online.arrays import Floats


class EventLog:
    def __init__(self, group: h5py.Group, duration_s: float) -> None:
        self.duration_s = duration_s
        self._group = group
        self._times_s, self._values = group["time_s"][:], group["value"][:]
        self._kinds = group["kind"].astype("S16")[:]
        self._names = group["name"].astype("S128")[:]

    def names(self, kind: str) -> list[str]:
        found = set(self._names[self._kinds == kind.encode()].tolist())
        return sorted(name.decode(errors="replace") for name in found)

    def series(self, kind: str, name: str) -> tuple[Floats, Floats]:
        """Times and values. A value that is no number is NaN."""
        rows = (self._kinds == kind.encode()) & (self._names == name.encode())
        return self._times_s[rows], self._values[rows]

    def spans(self, kind: str, name: str) -> tuple[Floats, Floats]:
        """When an input or an output went on, and when off again or the session ended."""
        times_s, levels = self.series(kind, name)
        if len(levels) and not levels[0]:  # It was on before the start.
            times_s, levels = np.r_[0, times_s], np.r_[1, levels]
        changes = np.diff(np.r_[0, levels, 0])
        times_s = np.r_[times_s, self.duration_s]
        return times_s[changes > 0], times_s[changes < 0]

    def entries(self, *kinds: str, most: int) -> list[tuple[float, str, str, Any]]:
        """The time, kind, name and whole value of the first `most`."""
        rows = np.flatnonzero(np.isin(self._kinds, [kind.encode() for kind in kinds]))[:most]
        return [
            (
                float(self._times_s[row]),
                self._kinds[row].decode(),
                self._names[row].decode(errors="replace"),
                msgspec.json.decode(self._group["json"][row]),
            )
            for row in rows
        ]
