"""The frame table: where and when each frame was, and which were lost."""

from typing import Any

import numpy as np

from rigloop.configs.imaging import PopulationSettings
from rigloop.core.events import Event, Item, Rows, warning
from rigloop.core.imaging import Frame, Scan
from rigloop.core.time import SECOND
from rigloop.drivers.microscope.frame_times import FrameTime

TELL_EVERY_NS = 10 * SECOND
COLUMNS = {
    "number": np.int64,
    "sample": np.int64,
    "plane": np.int16,
    "flyback": np.bool_,
    "file": np.int32,
    "page": np.int64,
    "time_s": np.float64,
    "uncertainty_s": np.float32,
    "clocked": np.bool_,
    "scanner_s": np.float64,
}


class FrameTable:
    def __init__(self, source: str, settings: PopulationSettings) -> None:
        self._settings = settings
        self._about: dict[str, Any] = {"source": source}
        self._files: dict[str, int] = {}
        self._rows: list[tuple[Any, ...]] = []
        self._stored: tuple[int, str] | None = None
        self._first_sample: int | None = None
        self._number = 0
        self.count = self._lost = self._told_lost = 0
        self._quiet_until_ns = 0

    def add(self, frame: Frame, scan: Scan, when: FrameTime, from_first: bool) -> tuple[int, int]:
        """Returns its sample, and its plane or -1. `from_first`: nothing came before frame 1."""
        sample, slot = scan.place(frame.number)
        if self._first_sample is None:
            self._first_sample = sample
            self._about |= self._settings.attributes(scan.rate_hz, scan.planes)
            self._about["flyback"] = scan.flyback
            self._number = 0 if from_first else frame.number - 1
        self._lost += frame.number - self._number - 1
        self._number = frame.number
        self.count += 1
        sample -= self._first_sample
        plane = slot if slot < scan.planes else -1
        file = self._files.setdefault(frame.file, len(self._files)) if frame.file else -1
        self._rows.append(
            (frame.number, sample, plane, plane < 0, file, frame.page, *when, frame.stamp_s)
        )
        return sample, plane

    def flush(self, time_source: str, now_ns: int, last: bool = False) -> list[Item]:
        items: list[Item] = []
        if self._rows:
            values = zip(COLUMNS.items(), zip(*self._rows, strict=True), strict=True)
            columns: dict[str, Any] = {
                name: np.array(column, kind) for (name, kind), column in values
            }
            attrs = {}
            if self._stored != (len(self._files), time_source):
                self._stored = (len(self._files), time_source)
                attrs = {
                    **self._about,
                    "time_source": time_source,
                    "files": [*self._files],
                }
            items.append(Rows("imaging/frames", columns, attrs))
            self._rows = []
        if self._lost > self._told_lost and (last or now_ns >= self._quiet_until_ns):
            self._told_lost, self._quiet_until_ns = self._lost, now_ns + TELL_EVERY_NS
            sentence = (
                f"{self._lost} imaging frame(s) were lost: their numbers are missing from what "
                "the microscope delivered. They are stored as missing."
            )
            items.append(warning(now_ns, "lost_frames", sentence))
        if last:
            items.append(Event(now_ns, "measure", "imaging_frames", self.count))
            items.append(Event(now_ns, "measure", "imaging_frames_lost", self._lost))
        return items
