"""A session's own timing: how long after its cause each output was really written."""

from array import array
from typing import Any

import numpy as np

from rigloop.core.events import Event
from rigloop.core.time import SECOND


class Timing:
    """Give it the controller's events in their order."""

    def __init__(self) -> None:
        self._delays = {name: array("q") for name in ("reaction", "signal", "timer_lateness")}
        self._fed: Event | None = None

    def add(self, event: Event) -> None:
        if event.fed:
            self._fed = event
        elif event.kind == "output" and event.real_ns is not None and event.number is not None:
            fed = self._fed
            if fed is None or (fed.number, fed.time_ns) != (event.cause, event.time_ns):
                self._delays["timer_lateness"].append(event.real_ns - event.time_ns)
            elif fed.kind in ("input", "signal"):
                name = "reaction" if fed.kind == "input" else "signal"
                self._delays[name].append(event.real_ns - fed.happened_ns)

    def summary(self) -> dict[str, Any]:
        return {name: _spread(delays) for name, delays in self._delays.items()}


def _spread(delays_ns: "array[int]") -> dict[str, Any]:
    points = np.percentile(delays_ns, [50, 99, 100]) / SECOND if delays_ns else np.full(3, None)
    names = ("median_s", "p99_s", "worst_s")
    return {"count": len(delays_ns), **dict(zip(names, points.tolist(), strict=True))}
