"""Gathers single analog samples into blocks, so that each costs the controller little."""

import numpy as np

from rigloop.core.time import MILLISECOND, SECOND
from rigloop.drivers.board import Reading, Samples
from rigloop.drivers.losses import Losses

BLOCK_NS = 20 * MILLISECOND
COUNT_OVER_NS = 2 * SECOND
SHORTFALL = 0.1
"""Less than this share missing may be the PC's own lateness in reading."""


class AnalogChannel:
    def __init__(self, port: str, volts_per_code: float, interval_ms: int) -> None:
        self.codes: list[int] = []
        self.times_ns: list[int] = []
        self._port = port
        self._volts_per_code = volts_per_code
        self._interval_ns = interval_ms * MILLISECOND
        self._counted_from_ns = 0
        self._count = 0
        self._lost = Losses(
            "lost_samples",
            f"'{port}' is about {{}} samples short, as its board cannot keep up. "
            "Lower rate_hz, or upload rigloop's firmware.",
        )

    def hand_over(self, now_ns: int, readings: list[Reading]) -> None:
        if self.codes:
            volts = np.array(self.codes) * self._volts_per_code
            readings.append(Samples(self._port, volts, np.array(self.times_ns, dtype=np.int64)))
            self._count += len(volts)
            self.codes, self.times_ns = [], []
        self._counted_from_ns = self._counted_from_ns or now_ns
        if now_ns - self._counted_from_ns >= COUNT_OVER_NS:
            due = (now_ns - self._counted_from_ns) // self._interval_ns
            if due - self._count > SHORTFALL * due + 1:
                self._lost.add(due - self._count)
            self._counted_from_ns, self._count = now_ns, 0
            self._lost.tell(now_ns, readings)
