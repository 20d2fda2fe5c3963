"""Rules that are in force: those of the present state, or those set with `meanwhile`."""

from collections.abc import Callable
from functools import partial

from rigloop.core.rules import Action, Change, Rules, Threshold, Timing
from rigloop.core.timeline import Timeline, Timer


class Watch:
    """Arms its timers at once and calls `act` when one is due; the engine asks it about inputs."""

    def __init__(self, rules: Rules, timeline: Timeline, act: Callable[[Action], None]) -> None:
        self._timeline = timeline
        self._act = act
        self._timers: dict[int, Timer] = {}
        self._conditions: list[tuple[Change | Threshold, Action]] = []
        for index, (trigger, action) in enumerate(rules.pairs):
            if isinstance(trigger, Timing):
                self._arm(index, trigger, action)
                continue
            self._conditions.append((trigger, action))
            if isinstance(trigger, Threshold) and trigger.holds():
                self._arm(index, Timing(0, from_now=True), action)

    def _arm(self, index: int, timing: Timing, action: Action) -> None:
        due_ns = timing.time_ns + (self._timeline.now_ns if timing.from_now else 0)
        ring = partial(self._ring, index, timing, action)
        self._timers[index] = self._timeline.schedule(due_ns, ring)

    def _ring(self, index: int, timing: Timing, action: Action) -> None:
        if timing.repeats:
            self._arm(index, timing, action)
        else:
            del self._timers[index]
        self._act(action)

    def unmet(self, port: str) -> list[Threshold]:
        """The thresholds that a signal's next value could cross."""
        return [
            each
            for each, _ in self._conditions
            if isinstance(each, Threshold) and each.port == port and not each.holds()
        ]

    def met(self, key: tuple[str, object], unmet_before: list[Threshold]) -> list[Action]:
        return [
            action
            for each, action in self._conditions
            if (
                key in each.keys
                if isinstance(each, Change)
                else each in unmet_before and each.holds()
            )
        ]

    @property
    def is_active(self) -> bool:
        """Whether any of its rules can still fire."""
        return bool(self._timers or self._conditions)

    def cancel(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        self._conditions = []
