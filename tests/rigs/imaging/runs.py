"""Steps the imaging part alone, in virtual time, and gathers what it would store."""

from collections import defaultdict
from contextlib import closing

import numpy as np
from msgspec import to_builtins

from rigloop.configs.imaging import ImagingSettings
from rigloop.core.events import Event, Rows
from rigloop.core.imaging import Frame, Scan
from rigloop.core.stimuli import Grating, Grey
from rigloop.core.time import NEVER, ns
from rigloop.drivers.microscope.interface import Microscope, MicroscopeSettings

DIRECTIONS = [Grating(direction_deg=float(d)) for d in range(0, 360, 45)]


class Stored(dict):
    """Each column by its path, with the events beside them."""

    def __init__(self, items):
        columns = defaultdict(list)
        for rows in (item for item in items if isinstance(item, Rows)):
            for name, values in rows.columns.items():
                columns[f"{rows.table}/{name}"].append(values)
        super().__init__({path: np.concatenate(parts) for path, parts in columns.items()})
        self.events = [item for item in items if isinstance(item, Event)]
        self.warnings = {each.name: each.value for each in self.events if each.kind == "warning"}
        self.measures = {each.name: each.value for each in self.events if each.kind == "measure"}


def run(part, end_s, heard=(), every_s=0):
    """`heard` are (time_s, item) pairs. The part is woken no more often than `every_s`."""
    with closing(part):
        part.open()
        items, now_ns = list(part.start(0)), 0
        for time_s, item in [*heard, (end_s, None)]:
            while (wake_ns := max(part.deadline_ns, now_ns + ns(every_s))) <= ns(time_s):
                now_ns = wake_ns
                while part.deadline_ns <= now_ns:
                    items += part.advance(now_ns)
            items += part.finish(ns(end_s)) if item is None else part.notice(item)
    return Stored(items)


def showings(stimuli, repeats, on_s=0.5, trial_s=1.0, seed=0):
    """The flips of a visual experiment, shuffled within each repeat."""
    rng = np.random.default_rng(seed)
    order = [stimuli[k] for _ in range(repeats) for k in rng.permutation(len(stimuli))]
    return [
        (time_s, Event(ns(time_s), "flip", "screen", to_builtins(shown), trial=k + 1))
        for k, stimulus in enumerate(order)
        for time_s, shown in ((k * trial_s + 0.25, stimulus), (k * trial_s + 0.25 + on_s, Grey()))
    ]


class Frames(Microscope):
    """These frames, each on time."""

    simulated = True

    def __init__(self, values, scan=None, numbers=None, **settings):
        super().__init__("frames", MicroscopeSettings(), ImagingSettings(**settings))
        self.scan = scan or Scan(10.0, shape=values[0].shape)
        self.pixel_types = [values[0].dtype]
        pairs = zip(numbers or range(1, len(values) + 1), values, strict=True)
        self._frames = [Frame(n, (n - 1) * self.scan.frame_s, each) for n, each in pairs][::-1]

    @property
    def due_ns(self):
        return ns(self._frames[-1].stamp_s + self.scan.frame_s) if self._frames else NEVER

    def open(self):
        pass

    def read(self, now_ns):
        return self._frames.pop() if now_ns >= self.due_ns else None
