"""What is stored about the screen: every flip, dropped frames, and each trial's times."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.core.events import Event, Item, Rows, warning
from rigloop.core.time import SECOND, seconds
from rigloop.drivers.display.clips import Clip
from rigloop.drivers.display.interface import Display, Picture

TABLE = "screen"
FLUSH_NS = SECOND // 2
WARN_EVERY_NS = 10 * SECOND


def trial_times(source: str, time_ns: int, on: int | None, off: int | None) -> list[Event]:
    """The cells that say one trial's stimulus went `off`, and one's came `on`."""
    return [
        Event(time_ns, "trial_value", f"{source}_{edge}_s", seconds(time_ns), trial=trial)
        for edge, trial in (("off", off), ("on", on))
        if trial is not None
    ]


class FlipRecord:
    def __init__(self, display: Display) -> None:
        self.deadline_ns = FLUSH_NS
        self._display = display
        self._flips: list[tuple[int, float, float, int, bool]] = []
        self._drops: dict[int, int] = {}  # by place in _flips
        self._open_trial: int | None = None
        self._dropped: Counter[int | None] = Counter()
        self._dropped_in_all = self._warned_of = self._warn_from_ns = 0

    def start(self, clips: Sequence[Clip]) -> list[Item]:
        display = self._display
        attrs = {
            **display.settings.model_dump(
                include={"width_cm", "height_cm", "distance_cm", "eye_x_cm", "eye_y_cm"}
            ),
            "size_px": list(display.size_px),
            "refresh_hz": SECOND / display.period_ns,
            "drawn": not display.headless,
        }
        if clips:
            attrs["movie_rates_hz"] = [clip.rate_hz for clip in clips]
        items: list[Item] = [Rows(TABLE, self._take_columns(), attrs)]
        items.append(Event(0, "measure", "dropped_frames", 0))
        if not display.is_synced:
            sentence = "The screen has no vertical sync, so its flip times are only the PC's."
            items.append(warning(0, "no_vertical_sync", sentence))
        return items

    def follow_trial(self, event: Event) -> list[Item]:
        self._open_trial = event.trial if event.name == "start" else None
        if self._open_trial is None:
            return []
        return [self._dropped_cell(event.time_ns, self._open_trial)]

    def add(self, flip_ns: int, shown: Picture) -> None:
        self._flips.append(
            (flip_ns, shown.phase_cycles, shown.bar_deg, shown.movie_frame, shown.patch_white)
        )

    def drop(self, flip_ns: int, count: int, stimulus_trial: int | None) -> list[Item]:
        """`count` refreshes went by with the old picture before the flip just added."""
        self._drops[len(self._flips) - 1] = count
        self._dropped_in_all += count
        items: list[Item] = [Event(flip_ns, "measure", "dropped_frames", self._dropped_in_all)]
        for trial in {self._open_trial, stimulus_trial}:
            if trial is not None:
                self._dropped[trial] += count
                items.append(self._dropped_cell(flip_ns, trial))
        return items

    def flush(self, now_ns: int) -> list[Item]:
        self.deadline_ns = now_ns + FLUSH_NS
        items: list[Item] = [Rows(TABLE, self._take_columns())] if self._flips else []
        if self._dropped_in_all > self._warned_of and now_ns >= self._warn_from_ns:
            self._warned_of, self._warn_from_ns = self._dropped_in_all, now_ns + WARN_EVERY_NS
            sentence = (
                f"Frames dropped by the screen so far: {self._dropped_in_all}. "
                "The trial table's dropped_frames marks their trials."
            )
            items.append(warning(now_ns, "dropped_frames", sentence))
        return items

    def finish(self, end_ns: int) -> list[Item]:
        self._warn_from_ns = 0
        return self.flush(end_ns)

    def _dropped_cell(self, time_ns: int, trial: int) -> Event:
        return Event(time_ns, "trial_value", "dropped_frames", self._dropped[trial], trial=trial)

    def _take_columns(self) -> dict[str, NDArray[Any]]:
        time_ns, phase, bar_deg, frame, white = np.array(self._flips, float).reshape(-1, 5).T
        dropped = np.zeros(len(time_ns), np.int32)
        for index, count in self._drops.items():
            dropped[index] = count
        self._flips, self._drops = [], {}
        return {
            "time_s": time_ns / SECOND,
            "dropped_frames": dropped,
            "phase_cycles": phase.astype(np.float32),
            "bar_deg": bar_deg.astype(np.float32),
            "movie_frame": frame.astype(np.int32),
            "patch_white": white.astype(np.uint8),
        }
