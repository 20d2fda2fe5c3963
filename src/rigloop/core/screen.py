"""The screen, as a task sees it."""

from rigloop.core.events import Event, plain
from rigloop.core.outputs import Outputs
from rigloop.core.ports import Port
from rigloop.core.rules import Change, span_ns
from rigloop.core.stimuli import Grey, Stimulus


class Screen(Port):
    kinds = ("screen",)

    def __init__(self, name: str, outputs: Outputs) -> None:
        super().__init__(name, outputs)
        self.flipped = Change(frozenset({(name, "flip")}))
        """A change that was asked for has really appeared."""

    def show(self, stimulus: Stimulus, delay_s: float = 0, for_s: float | None = None) -> None:
        """Show it from the flip nearest `delay_s` from now; then grey, if `for_s` is given."""
        due_ns = self._timeline.now_ns + span_ns(delay_s, "delay_s")
        self._send(stimulus, due_ns)
        if for_s is not None:
            self._send(Grey(), due_ns + span_ns(for_s, "for_s", zero=False))

    def _send(self, stimulus: Stimulus, due_ns: int) -> None:
        self._timeline.emit("stimulus", self.name, {"due_ns": due_ns, "stimulus": plain(stimulus)})

    def sense(self, event: Event) -> str:
        return "flip"
