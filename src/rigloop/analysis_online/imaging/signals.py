"""The imaging results that a task can react to, and how long it takes to."""

import re
from collections import deque
from collections.abc import Collection
from statistics import median

import numpy as np

from rigloop.configs.imaging import ImagingSettings
from rigloop.core.errors import BadInput
from rigloop.core.events import Event, Item, Rows
from rigloop.core.time import seconds

_SOURCE = re.compile(r"(pc|cell)(\d{1,9})")


def is_imaging_signal(source: str) -> bool:
    return _SOURCE.fullmatch(source) is not None


def parse_signal(source: str, settings: ImagingSettings, n_cells: int | None) -> tuple[bool, int]:
    """Whether it is a PCA score, not a cell's ΔF/F; and its column."""
    match = _SOURCE.fullmatch(source)
    assert match is not None
    number = int(match[2])
    if match[1] == "pc":
        most = min(settings.n_components, n_cells or settings.n_components)
        if not 1 <= number <= most:
            raise BadInput(
                f"There is no signal '{source}': the PCA's scores are pc1 to pc{most}. "
                "Choose one of those, or raise imaging.n_components."
            )
        return True, number - 1
    if n_cells is not None and number >= n_cells:
        raise BadInput(f"There is no signal '{source}'. Choose from cell0 to cell{n_cells - 1}.")
    return False, number


class LoopLatency:
    """From the end of a sample's last frame to each output that its signal switched on."""

    def __init__(self, ports: Collection[str]) -> None:
        self._ports = ports
        self._signals: deque[Event] = deque(maxlen=64 * len(ports))
        self._latest_s: deque[float] = deque(maxlen=1000)

    def notice(self, event: Event) -> list[Item]:
        if event.kind == "signal" and event.name in self._ports and event.number is not None:
            self._signals.append(event)
        elif event.kind == "output" and event.value:
            for signal in reversed(self._signals):
                if signal.number == event.cause:
                    return self._record(signal.happened_ns, event)
        return []

    def _record(self, frame_ns: int, output: Event) -> list[Item]:
        latency_s = seconds(output.happened_ns - frame_ns)
        self._latest_s.append(latency_s)
        columns = {
            "time_s": np.array([seconds(output.happened_ns)]),
            "frame_end_s": np.array([seconds(frame_ns)]),
            "latency_s": np.array([latency_s]),
        }
        return [
            Rows("imaging/latency", columns),
            Event(output.time_ns, "measure", "frame_to_output_s", median(self._latest_s)),
        ]
