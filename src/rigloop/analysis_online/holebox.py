"""The hole-box's seven performance measures, updated on each event."""

from collections.abc import Sequence
from dataclasses import dataclass

from rigloop.core.events import Event, Item
from rigloop.core.parts import Part
from rigloop.core.time import SECOND, seconds


@dataclass
class MeanTime:
    total_ns: int = 0
    count: int = 0

    def add(self, time_ns: int) -> None:
        self.total_ns += time_ns
        self.count += 1

    @property
    def seconds(self) -> float | None:
        return _ratio(self.total_ns / SECOND, self.count)


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


class HoleBoxMeasures(Part):
    """Hears the ports `poke`, `light` and `pellet`, and logs each measure when it changes.

    The engine's order of events says which poke is a response; the real times give the durations.
    """

    def __init__(self) -> None:
        self._responses = MeanTime()
        self._response_pokes = MeanTime()
        self._iti_poke_lengths = MeanTime()
        self._iti_gaps = MeanTime()
        self._iti_pokes = 0
        self._delivered = 0
        self._taken: int | None = None
        self._unanswered_light_ns: int | None = None
        self._poke: Event | None = None
        self._poke_is_response = False
        self._last_iti_poke_end_ns: int | None = None
        self._logged: dict[str, float | None] = {}

    @property
    def values(self) -> dict[str, float | None]:
        """A measure with nothing to average, or a zero denominator, is None."""
        responses, others = self._response_pokes, self._iti_poke_lengths
        every_poke = MeanTime(responses.total_ns + others.total_ns, responses.count + others.count)
        return {
            "trials": self._responses.count,
            "iti_pokes": self._iti_pokes,
            "response_time_s": self._responses.seconds,
            "poke_duration_s": every_poke.seconds,
            "uneaten_pellets": None if self._taken is None else self._delivered - self._taken,
            "time_preference": _ratio(self._iti_gaps.seconds, self._responses.seconds),
            "duration_preference": _ratio(responses.seconds, others.seconds),
        }

    def notice(self, item: Item) -> Sequence[Item]:
        if not isinstance(item, Event):
            return ()
        results: list[Item] = []
        match item.kind, item.name, item.value:
            case "input", "poke", 1:
                results += self._poke_began(item)
            case "input", "poke", 0:
                results += self._poke_ended(item)
            case "output", "light", on:
                self._unanswered_light_ns = item.happened_ns if on else None
            case "delivery", "pellet", "earned" | "manual" | "unseen" as news:
                self._delivered += -1 if news == "unseen" else 1
            case "delivery", "pellet", "watched" | "taken" as news:
                self._taken = (self._taken or 0) + (news == "taken")
            case kind, _, _ if kind != "start":
                return ()
        for name, value in self.values.items():
            if name not in self._logged or value != self._logged[name]:
                self._logged[name] = value
                results.append(Event(item.time_ns, "measure", name, value))
        return results

    def _poke_began(self, poke: Event) -> list[Item]:
        self._poke = poke
        self._poke_is_response = self._unanswered_light_ns is not None
        if self._unanswered_light_ns is None:
            self._iti_pokes += 1
            if self._last_iti_poke_end_ns is not None:
                self._iti_gaps.add(poke.happened_ns - self._last_iti_poke_end_ns)
            return []
        # A poke can begin just before the light is written and be seen just after.
        waited_ns = max(0, poke.happened_ns - self._unanswered_light_ns)
        self._responses.add(waited_ns)
        self._unanswered_light_ns = self._last_iti_poke_end_ns = None
        return [_for_trial(poke, "response_time_s", waited_ns)]

    def _poke_ended(self, end: Event) -> list[Item]:
        poke, self._poke = self._poke, None
        if poke is None:  # The nose was already in when the session began.
            return []
        length_ns = end.happened_ns - poke.happened_ns
        if self._poke_is_response:
            self._response_pokes.add(length_ns)
            return [_for_trial(end, "poke_duration_s", length_ns)]
        self._iti_poke_lengths.add(length_ns)
        self._last_iti_poke_end_ns = end.happened_ns
        return []


def _for_trial(event: Event, column: str, time_ns: int) -> Event:
    return Event(event.time_ns, "trial_value", column, seconds(time_ns), trial=event.trial)
