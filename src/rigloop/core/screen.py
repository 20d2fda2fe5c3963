"""The screen, as a task sees it."""

from math import nan

from rigloop.core.errors import TaskError
from rigloop.core.events import Event, plain
from rigloop.core.outputs import Outputs
from rigloop.core.ports import Port
from rigloop.core.rules import Change, describe, span_ns
from rigloop.core.stimuli import Grey, Stimulus
from rigloop.core.time import seconds

GREY = Grey()


class Screen(Port):
    kinds = ("screen",)

    def __init__(self, name: str, outputs: Outputs) -> None:
        super().__init__(name, outputs)
        self.flipped = Change(frozenset({(name, "flip")}))
        """A change that was asked for has really appeared."""
        self.changed_s = nan
        """When that was, which can be before `now_s`. Measure with this."""

    def show(
        self,
        stimulus: Stimulus,
        delay_s: float = 0,
        for_s: float | None = None,
        then: Stimulus = GREY,
        trial: int | None = None,
    ) -> None:
        """Show it from the flip nearest `delay_s` from now, and `then` after `for_s`, if given.

        This replaces any change still waiting that is due at the same time or later. The stimulus
        belongs to the open trial, unless it is sent ahead for a `trial` yet to start.
        """
        due_ns = self._timeline.now_ns + span_ns(delay_s, "delay_s")
        self._send(stimulus, due_ns, trial)
        if for_s is not None:
            self._send(then, due_ns + span_ns(for_s, "for_s", zero=False), trial)

    def _send(self, stimulus: Stimulus, due_ns: int, trial: int | None) -> None:
        if not isinstance(stimulus, Stimulus):
            raise TaskError(
                f"show() needs a stimulus such as Grating() or Grey(), not {describe(stimulus)}."
            )
        change = {"due_ns": due_ns, "stimulus": plain(stimulus)}
        event = self._timeline.emit("stimulus", self.name, change)
        if trial is not None:
            event.trial = int(trial)

    def sense(self, event: Event) -> str:
        self.changed_s = seconds(event.happened_ns)
        return "flip"
