"""The shape shared by everything that runs beside the engine."""

from collections.abc import Sequence

from rigloop.core.events import Item
from rigloop.core.time import NEVER


class Part:
    """An analysis, a display, a microscope or a virtual animal.

    A part is told what happened and that time has passed, names its next deadline, and returns
    what it produced. So a live session can give it a process of its own, and a fast one can step
    it in virtual time. An event that it marks `fed` goes to the engine; the rest is stored and
    published. Constructing a part is cheap and touches nothing. Override only what is needed.
    """

    deadline_ns: int = NEVER
    """When it next wants `advance`."""

    def open(self) -> None:
        """Do the slow preparation: open devices, decode, compile. An error stops the start."""

    def start(self, origin_ns: int) -> Sequence[Item]:
        """The session begins; `origin_ns` is its time 0 on `time.perf_counter_ns`."""
        return ()

    def notice(self, item: Item) -> Sequence[Item]:
        """Hear of something from the controller, or from a part earlier in the session's order."""
        return ()

    def advance(self, now_ns: int) -> Sequence[Item]:
        """Do all that is due by `now_ns`, and move the deadline on."""
        return ()

    def finish(self, end_ns: int) -> Sequence[Item]:
        """The session ended at `end_ns`, and everything before that has been noticed."""
        return ()

    def close(self) -> None:
        """Release whatever `open` took."""
