"""The engine's present moment, its timers and its log."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any

from rigloop.core.events import Event, Kind
from rigloop.core.time import NEVER


class Timer:
    __slots__ = ("action", "cause")

    def __init__(self, action: Callable[[], None], cause: int | None) -> None:
        self.action: Callable[[], None] | None = action
        self.cause = cause

    def cancel(self) -> None:
        self.action = None


class Timeline:
    def __init__(self) -> None:
        self.now_ns = 0
        self.trial: int | None = None
        self.cause: int | None = None
        """The number of the event being acted on."""
        self.state_entry: int | None = None
        """The number of the present state's event."""
        self.log: list[Event] = []
        self._numbers = count()
        self._timers: list[tuple[int, int, Timer]] = []
        self._order = count()
        self._sweep_at = 1024

    def add(self, event: Event) -> Event:
        event.number = next(self._numbers)
        if event.trial is None:
            event.trial = self.trial
        self.log.append(event)
        return event

    def emit(self, kind: Kind, name: str, value: Any = None, for_ns: int | None = None) -> Event:
        return self.add(Event(self.now_ns, kind, name, value, for_ns=for_ns, cause=self.cause))

    def take_log(self) -> list[Event]:
        log, self.log = self.log, []
        return log

    def schedule(self, due_ns: int, action: Callable[[], None]) -> Timer:
        """Timers due together run in the order in which they were set. The past means now."""
        timer = Timer(action, self.state_entry if due_ns > self.now_ns else self.cause)
        heappush(self._timers, (max(due_ns, self.now_ns), next(self._order), timer))
        if len(self._timers) > self._sweep_at:
            # Long timeouts that are always cancelled would otherwise pile up until they are due.
            self._timers = [entry for entry in self._timers if entry[2].action]
            heapify(self._timers)
            self._sweep_at = 2 * len(self._timers) + 1024
        return timer

    @property
    def deadline_ns(self) -> int:
        timers = self._timers
        while timers and timers[0][2].action is None:
            heappop(timers)
        return timers[0][0] if timers else NEVER

    def run_timers_due_now(self) -> None:
        while self.deadline_ns <= self.now_ns:
            timer = heappop(self._timers)[2]
            self.cause = timer.cause
            if timer.action:
                timer.action()

    def cancel_timers(self) -> None:
        self._timers.clear()
