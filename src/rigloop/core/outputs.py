"""Output lines. The rig's limits are enforced here, below task code."""

from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from rigloop.core.time import MILLISECOND, NEVER, SECOND, ns, seconds
from rigloop.core.timeline import Timeline, Timer

HOUR = 3600 * SECOND
LEAST_GAP = 10 * MILLISECOND
"""Between two deliveries, so that a dispenser sees two pulses."""


class Limits(NamedTuple):
    """What the rig file says about one output."""

    max_on_ns: int = NEVER
    min_interval_ns: int = 0
    max_per_hour: int | None = None
    pulse_ns: int | None = None
    """A dispenser's pulse. None for any other output."""
    volume_ul: float | None = None
    """A valve's usual reward."""
    calibration: tuple[tuple[float, float], ...] = ()
    """A valve's (microlitres, seconds open), in rising order."""


def open_time_ns(calibration: tuple[tuple[float, float], ...], volume_ul: float) -> int | None:
    """How long a valve opens for a volume, or None outside the calibrated range."""
    for (low_ul, low_s), (high_ul, high_s) in pairwise(calibration):
        if low_ul < volume_ul <= high_ul:
            return ns(low_s + (high_s - low_s) * (volume_ul - low_ul) / (high_ul - low_ul))
    return ns(calibration[0][1]) if calibration and volume_ul == calibration[0][0] else None


class Line:
    """One output. Task code says what it wants; `settle` decides what the line does."""

    def __init__(self, name: str, limits: Limits, outputs: "Outputs") -> None:
        self.name = name
        self.limits = limits
        self.is_on = False
        self._outputs = outputs
        self._timeline = outputs.timeline
        self._latched = False
        self._refused = False
        self._pulse_end_ns = 0
        self._announced_end_ns: int | None = None
        self._onset_ns = -NEVER
        self._cause: int | None = None
        self._wake: Timer | None = None
        self._delayed: list[Timer] = []
        self._hour = self._in_hour = 0

    def touch(self) -> None:
        self._cause = self._timeline.cause
        self._outputs.unsettled[self] = None

    def latch(self, on: bool) -> None:
        self._latched = on
        if not on:
            self._outputs.held.pop(self, None)
            self._pulse_end_ns = 0
            while self._delayed:
                self._delayed.pop().cancel()
        self.touch()

    def hold(self) -> None:
        self._outputs.held[self] = None
        self.touch()

    def pulse(self, length_ns: int, delay_ns: int = 0) -> None:
        now_ns = self._timeline.now_ns
        if delay_ns:

            def at_last() -> None:
                self._delayed.remove(timer)
                self.pulse(length_ns)

            self._delayed.append(timer := self._timeline.schedule(now_ns + delay_ns, at_last))
        else:
            self._pulse_end_ns = max(self._pulse_end_ns, now_ns + length_ns)
            self.touch()

    def began_late(self, late_ns: int) -> None:
        """A pulse's length and the limits count from the real write."""
        if self.is_on:
            self._onset_ns += late_ns
            self._pulse_end_ns += late_ns * self._pulsing
            if self._announced_end_ns is not None:
                self._announced_end_ns += late_ns
            self.touch()

    @property
    def is_busy(self) -> bool:
        return bool(self._delayed) or (not self._refused and self._pulsing)

    @property
    def _pulsing(self) -> bool:
        return self._pulse_end_ns > self._timeline.now_ns

    def settle(self) -> None:
        timeline, now_ns = self._timeline, self._timeline.now_ns
        timeline.cause = self._cause
        steady = self._latched or self in self._outputs.held
        wanted = steady or self._pulsing
        if not wanted:
            self._refused = False
        elif not self._refused and (reason := self._objection()):
            self._refuse(reason)
            # A refused hold stays off until the task lets go of it.
            self._refused = steady
            self._pulse_end_ns = 0
            wanted = False
        on = wanted and not self._refused
        if on and not self.is_on:
            self._onset_ns = now_ns
        limit_ns = self._onset_ns + self.limits.max_on_ns
        end_ns = limit_ns if steady else min(self._pulse_end_ns, limit_ns)
        self._announce(on, end_ns if end_ns < NEVER else None)
        due_ns = end_ns if on else self._next_turn_ns()
        self._wake_at(min(due_ns, self._pulse_end_ns) if self._pulsing else due_ns)

    def _announce(self, on: bool, end_ns: int | None) -> None:
        """Boards that time pulses are told when an output must end, and when that changes."""
        for_ns = end_ns - self._timeline.now_ns if on and end_ns is not None else None
        if on != self.is_on:
            self._timeline.emit("output", self.name, int(on), for_ns)
        elif on and self._announced_end_ns not in (None, end_ns):
            self._timeline.emit("prolong", self.name, 1, for_ns)
        elif on:
            return
        self.is_on = on
        self._announced_end_ns = end_ns if on else None

    def _wake_at(self, due_ns: int) -> None:
        if self._wake:
            self._wake.cancel()
        self._wake = self._timeline.schedule(due_ns, self.touch) if due_ns < NEVER else None

    def _next_turn_ns(self) -> int:
        return NEVER

    def _objection(self) -> str | None:
        since_ns = self._timeline.now_ns - self._onset_ns
        if self.is_on:
            if since_ns >= self.limits.max_on_ns:
                return f"was switched off at its max_on_s of {seconds(self.limits.max_on_ns):g} s"
            return None
        if since_ns < self.limits.min_interval_ns:
            least_s = seconds(self.limits.min_interval_ns)
            return f"was refused: it came sooner than its min_interval_s of {least_s:g} s"
        return self._spend_one()

    def _spend_one(self) -> str | None:
        hour = self._timeline.now_ns // HOUR
        if hour != self._hour:
            self._hour, self._in_hour = hour, 0
        if self._in_hour == self.limits.max_per_hour:
            return f"was refused: it has reached its max_per_hour of {self._in_hour}"
        self._in_hour += 1
        return None

    def _refuse(self, reason: str) -> None:
        self._timeline.emit("warning", f"limit:{self.name}", f"'{self.name}' {reason}.")

    def shut(self) -> None:
        self._announce(False, None)


class DispenserLine(Line):
    """Gives rewards one pulse at a time. One that is asked for too soon waits its turn."""

    def __init__(self, name: str, limits: Limits, outputs: "Outputs") -> None:
        super().__init__(name, limits, outputs)
        self._waiting: deque[tuple[int, str, float | None]] = deque()
        self._total_ul = 0.0

    def deliver(self, why: str, volume_ul: float | None = None) -> None:
        volume_ul = self.limits.volume_ul if volume_ul is None else volume_ul
        length_ns = self.limits.pulse_ns
        if volume_ul is not None:
            length_ns = open_time_ns(self.limits.calibration, volume_ul)
        if length_ns is None:
            self._refuse(f"was refused: {volume_ul:g} µl is outside its calibration")
        elif length_ns > self.limits.max_on_ns:
            self._refuse("was refused: it would be open for longer than its max_on_s")
        elif reason := self._spend_one():
            self._refuse(reason)
        else:
            self._waiting.append((length_ns, why, volume_ul))
            self.touch()

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting) or self._pulsing

    def _objection(self) -> str | None:
        return None  # `deliver` has been through the limits.

    def _next_turn_ns(self) -> int:
        if not self._waiting:
            return NEVER
        return max(self._onset_ns + self.limits.min_interval_ns, self._free_ns)

    @property
    def _free_ns(self) -> int:
        return self._pulse_end_ns + LEAST_GAP if self._pulse_end_ns else 0

    def settle(self) -> None:
        if self._next_turn_ns() > self._timeline.now_ns:
            super().settle()
            return
        length_ns, why, volume_ul = self._waiting.popleft()
        self._pulse_end_ns = self._timeline.now_ns + length_ns
        super().settle()
        self._timeline.emit("delivery", self.name, why)
        if volume_ul is not None:
            self._total_ul += volume_ul
            self._timeline.emit("measure", f"{self.name}_ul", round(self._total_ul, 6))

    def shut(self) -> None:
        super().shut()
        if self._waiting:
            self._refuse(f"had {len(self._waiting)} deliveries still waiting at the end")


class Outputs:
    """All the lines. They settle once all of a moment's task code has run, so none blinks."""

    def __init__(self, timeline: Timeline, limits: Mapping[str, Limits]) -> None:
        self.timeline = timeline
        # Dictionaries as ordered sets, so that the order of writes repeats.
        self.held: dict[Line, None] = {}
        self.unsettled: dict[Line, None] = {}
        self.lines = {
            name: (Line if each.pulse_ns is None else DispenserLine)(name, each, self)
            for name, each in limits.items()
        }

    def release_holds(self) -> None:
        for line in self.held:
            line.touch()
        self.held.clear()

    def settle(self) -> None:
        for line in self.unsettled:
            line.settle()
        self.unsettled.clear()

    def shut(self) -> None:
        self.unsettled.clear()
        for line in self.lines.values():
            line.shut()
