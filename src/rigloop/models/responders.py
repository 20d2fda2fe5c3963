"""Virtual animals that learn nothing: one that follows a script, and one that acts at random."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rigloop.core.events import Event, Item
from rigloop.core.parts import Part
from rigloop.core.time import NEVER, ns

Move = tuple[int, str, bool]
"""When, which input, and whether it goes on."""

TOUCH_S = (0.02, 0.6)


class Scripted(Part):
    """Makes the given moves, which are in order of time."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self._moves = iter(moves)
        self._take_next()

    def _take_next(self) -> None:
        self.deadline_ns, self._port, self._on = next(self._moves, (NEVER, "", False))

    def advance(self, now_ns: int) -> Sequence[Item]:
        time_ns = self.deadline_ns
        if time_ns > now_ns:
            return ()
        edge = Event(time_ns, "input", self._port, int(self._on), real_ns=time_ns, fed=True)
        self._take_next()
        return [edge]


def random_moves(rng: np.random.Generator, ports: Sequence[str], rate_hz: float) -> Iterator[Move]:
    """Brief touches of one input at a time, with exponential pauses between them."""
    time_ns = 0
    while ports and rate_hz:
        port = ports[int(rng.integers(len(ports)))]
        time_ns += ns(rng.exponential(1 / rate_hz))
        yield time_ns, port, True
        time_ns += ns(rng.uniform(*TOUCH_S))
        yield time_ns, port, False
