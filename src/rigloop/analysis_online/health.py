"""Notices sensors that have stopped telling the truth."""

from collections.abc import Mapping, Sequence

from rigloop.core.events import Event, Item, warning
from rigloop.core.parts import Part
from rigloop.core.time import NEVER, ns


class StuckInputs(Part):
    """Warns once each time that an input stays on for longer than its limit."""

    def __init__(self, limits_s: Mapping[str, float]) -> None:
        self._limits_s = limits_s
        self._due_ns: dict[str, int] = {}

    def notice(self, item: Item) -> Sequence[Item]:
        if not isinstance(item, Event) or item.kind not in ("start", "input"):
            return ()
        overdue = self.advance(item.time_ns)
        levels = item.value if item.kind == "start" else {item.name: item.value}
        for port in levels.keys() & self._limits_s.keys():
            self._due_ns[port] = item.time_ns + ns(self._limits_s[port]) if levels[port] else NEVER
        self.deadline_ns = min(self._due_ns.values(), default=NEVER)
        return overdue

    def advance(self, now_ns: int) -> Sequence[Item]:
        if now_ns < self.deadline_ns:
            return ()
        warnings = []
        for port, due_ns in self._due_ns.items():
            if due_ns <= now_ns:
                sentence = (
                    f"'{port}' has been on for {self._limits_s[port]:g} s and may be stuck. "
                    "Check the sensor, and the port's `active` level."
                )
                warnings.append(warning(due_ns, f"stuck:{port}", sentence))
                self._due_ns[port] = NEVER
        self.deadline_ns = min(self._due_ns.values())
        return warnings

    def finish(self, end_ns: int) -> Sequence[Item]:
        return self.advance(end_ns)


class FlatSignal:
    """Says when sampled values have not changed at all for too long: a dead encoder."""

    FROM_THE_START_S = 60.0
    LATER_S = 300.0
    LEAST_S = 2.0

    def __init__(self) -> None:
        self._value: float | None = None
        self._since_s = self._now_s = 0.0
        self._ever_changed = self._told = False

    def flat_for_s(self, low: float, high: float, now_s: float) -> float | None:
        """Given a block's range and last time: how long it has been flat, once, if too long."""
        self._now_s = now_s
        if low != high or self._value not in (None, low):
            self._since_s, self._ever_changed, self._told = now_s, True, False
        self._value = low
        return self._tell(self.LATER_S if self._ever_changed else self.FROM_THE_START_S)

    def flat_throughout_s(self) -> float | None:
        return None if self._ever_changed else self._tell(self.LEAST_S)

    def _tell(self, limit_s: float) -> float | None:
        if self._told or self._now_s - self._since_s < limit_s:
            return None
        self._told = True
        return self._now_s - self._since_s
