"""True onsets, from a photodiode that watches the screen's corner patch."""

from collections import deque

from msgspec import Struct

from rigloop.core.events import Event, Item, warning
from rigloop.core.time import MILLISECOND, SECOND
from rigloop.drivers.display.record import trial_times

# Light can come a little before a flip's stamp, and a slow monitor shows it several frames after.
EARLIEST_NS = -8 * MILLISECOND
LATEST_NS = 150 * MILLISECOND
# An edge can reach the display's process this long after it happened.
IN_TRANSIT_NS = SECOND // 2


class Mark(Struct):
    """The patch changed."""

    flip_ns: int
    white: bool
    on_trial: int | None
    off_trial: int | None


class Photodiode:
    """Gives a change of the patch its time only if exactly one edge answers it."""

    def __init__(self, port: str, virtual: bool = False) -> None:
        """A `virtual` one, for rehearsals, makes its own edges."""
        self._port = port
        self._virtual = virtual
        self._marks: deque[Mark] = deque()
        self._edges: deque[Event] = deque()
        self._n_marks = self._n_edges = self._n_paired = 0
        self._total_lag_ns = 0
        self._has_warned = False

    def expect(self, mark: Mark) -> list[Item]:
        self._marks.append(mark)
        if not self._virtual:
            return []
        flip_ns = mark.flip_ns
        return [Event(flip_ns, "input", self._port, int(mark.white), real_ns=flip_ns, fed=True)]

    def notice(self, edge: Event) -> None:
        if edge.name == self._port:
            self._edges.append(edge)

    def settle(self, now_ns: int) -> list[Item]:
        """Pair the marks whose edges must have arrived by now."""
        items = self._pair(now_ns - IN_TRANSIT_NS - LATEST_NS)
        if not self._has_warned:
            items += self._mismatch(now_ns)
        return items

    def finish(self, end_ns: int) -> list[Item]:
        # Inputs are no longer recorded when the light of the very last change arrives.
        while self._marks and self._marks[-1].flip_ns > end_ns - LATEST_NS:
            if self._edges and self._edges[-1].happened_ns >= self._marks[-1].flip_ns + EARLIEST_NS:
                break
            self._marks.pop()
        return self._pair(end_ns + SECOND) + self._mismatch(end_ns)

    def _pair(self, until_ns: int) -> list[Item]:
        items: list[Item] = []
        while self._marks and self._marks[0].flip_ns <= until_ns:
            mark = self._marks.popleft()
            self._n_marks += 1
            self._take_edges(mark.flip_ns + EARLIEST_NS)
            last_ns = mark.flip_ns + LATEST_NS
            if self._marks:
                last_ns = min(last_ns, self._marks[0].flip_ns + EARLIEST_NS)
            edges = self._take_edges(last_ns)
            if len(edges) == 1 and bool(edges[0].value) == mark.white:
                seen_ns = edges[0].happened_ns
                self._n_paired += 1
                self._total_lag_ns += seen_ns - mark.flip_ns
                lag_s = self._total_lag_ns / self._n_paired / SECOND
                items += trial_times("photodiode", seen_ns, mark.on_trial, mark.off_trial)
                items.append(Event(seen_ns, "measure", "photodiode_lag_s", lag_s))
        self._take_edges(until_ns + EARLIEST_NS)
        return items

    def _take_edges(self, before_ns: int) -> list[Event]:
        taken = []
        while self._edges and self._edges[0].happened_ns < before_ns:
            taken.append(self._edges.popleft())
        self._n_edges += len(taken)
        return taken

    def _mismatch(self, now_ns: int) -> list[Item]:
        if self._n_marks == self._n_edges == self._n_paired:
            return []
        self._has_warned = True
        sentence = (
            f"The photodiode gave {self._n_edges} edges for {self._n_marks} changes of the patch, "
            f"and {self._n_paired} match. The rest have no photodiode time. "
            f"Check the place, threshold and polarity of '{self._port}'."
        )
        return [warning(now_ns, "photodiode_mismatch", sentence)]
