"""A running task's trials. Each value is logged at once, so a trial that is cut off is kept."""

from collections.abc import Mapping
from typing import Any

from rigloop.core.errors import TaskError
from rigloop.core.events import plain
from rigloop.core.timeline import Timeline

OWN_COLUMNS = ("start_s", "stop_s", "trial", "cut_off")


class Trials:
    def __init__(self, timeline: Timeline) -> None:
        self.count = 0
        self._timeline = timeline

    def start(self) -> None:
        self.stop()
        self.count += 1
        self._timeline.trial = self.count
        self._timeline.emit("trial", "start")

    def record(self, values: Mapping[str, Any]) -> None:
        for column, value in values.items():
            if not self.count:
                raise TaskError(f"There is no trial to record '{column}' in. Call start_trial().")
            if column in OWN_COLUMNS:
                raise TaskError(f"Every trial table has a column '{column}'. Use another name.")
            self._timeline.emit("trial_value", column, plain(value)).trial = self.count

    def stop(self, how: str = "stop") -> None:
        if self._timeline.trial is not None:
            self._timeline.emit("trial", how)
            self._timeline.trial = None
