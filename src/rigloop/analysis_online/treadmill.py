"""The voltage of an MAE3 absolute encoder, as the distance that the mouse has run."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rigloop.core.errors import BadInput

NOISE_TURNS = 0.01
"""A step this small is believed at any rate: ten steps of the encoder, or 50 mV."""


class Treadmill:
    """Unwraps the encoder's sawtooth. The result does not depend on how it is cut into blocks.

    At the wrap the voltage slews across its whole range, and a sample caught on the way would
    cost a whole turn. So a sample is rejected if the wheel could not have got there from the last
    accepted one at `max_speed_cm_s`. The position then holds, and `rejected` counts it.
    """

    def __init__(
        self,
        cm_per_turn: float,
        rate_hz: float,
        *,
        min_v: float = 0.0,
        max_v: float = 5.0,
        reverse: bool = False,
        max_speed_cm_s: float = 200.0,
    ) -> None:
        for name, value in (
            ("cm_per_turn", cm_per_turn),
            ("rate_hz", rate_hz),
            ("max_speed_cm_s", max_speed_cm_s),
            ("max_v - min_v", max_v - min_v),
        ):
            if not 0 < value < math.inf:
                raise BadInput(f"A treadmill's {name} must be a number above 0, not {value}.")
        self.rejected = 0
        self._min_v, self._span_v = min_v, max_v - min_v
        self._cm_per_turn = -cm_per_turn if reverse else cm_per_turn
        self._turns_per_sample = max_speed_cm_s / cm_per_turn / rate_hz
        self._origin = math.nan
        self._has_origin = False
        self._phase = math.nan  # of the last accepted sample, in turns
        self._age = 1  # samples from that one to the next
        self._wraps = 0.0

    def update(self, volts: ArrayLike) -> NDArray[np.float64]:
        """The position in cm at each sample, from 0. It is NaN where the voltage is missing."""
        phases = (np.array(volts, dtype=np.float64, ndmin=1) - self._min_v) / self._span_v
        if phases.ndim != 1:
            raise BadInput(f"A treadmill takes one row of voltages, not shape {phases.shape}.")
        missing = ~np.isfinite(phases)
        phases[missing] = np.nan
        position_cm = np.zeros(len(phases))
        start = self._find_origin(phases)
        if start < len(phases):
            position_cm[start:] = self._follow(phases[start:])
        position_cm[missing] = np.nan
        return position_cm

    def _find_origin(self, phases: NDArray[np.float64]) -> int:
        """Skip to where two samples in a row agree, as the very first may be caught mid-wrap."""
        if self._has_origin:
            return 0
        for index, phase in enumerate(phases):
            if self._within_reach(phase - self._phase, 1):
                self._origin, self._has_origin = self._phase, True
                return index
            self.rejected += not math.isnan(self._phase)
            self._phase = phase
        return len(phases)

    def _follow(self, block: NDArray[np.float64]) -> NDArray[np.float64]:
        phases = np.concatenate(([self._phase], block))
        accepted = self._accept(phases)
        kept = phases[accepted]
        # Whole wraps are summed, not steps, so rounding errors never build up.
        wraps = self._wraps - np.cumsum(np.rint(np.diff(kept, prepend=kept[0])))
        self._phase, self._wraps = float(kept[-1]), float(wraps[-1])
        position_cm: NDArray[np.float64] = (wraps + (kept - self._origin)) * self._cm_per_turn
        if len(kept) == len(phases):
            return position_cm[1:]
        self.rejected += int(np.count_nonzero(~accepted & ~np.isnan(phases)))
        return position_cm.take(np.cumsum(accepted)[1:] - 1)

    def _accept(self, phases: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which samples to believe. The first is the last accepted one of an earlier block."""
        steps = np.diff(phases)
        suspect = ~(np.abs(steps - np.rint(steps)) <= self._turns_per_sample + NOISE_TURNS)
        suspect[0] |= self._age > 1
        accepted = np.ones(len(phases), dtype=np.bool_)
        index = 0
        for before in np.flatnonzero(suspect).tolist():
            if before < index:
                continue
            anchor = phases.item(before)
            for index in range(before + 1, len(phases)):
                if self._within_reach(phases.item(index) - anchor, self._age):
                    self._age = 1
                    break
                accepted[index] = False
                self._age += 1
        return accepted

    def _within_reach(self, step: float, samples: int) -> bool:
        return abs(math.remainder(step, 1.0)) <= self._turns_per_sample * samples + NOISE_TURNS
