"""One card's tasks, and NI's errors in plain words."""

from contextlib import suppress
from typing import Any

import nidaqmx
from nidaqmx.errors import DaqError, DaqNotFoundError, DaqNotSupportedError, Error

from rigloop.core.errors import BadInput, DeviceError, RigloopError

NOT_YET = -200284
OVERFLOWS = {-200279, -200361, -200010}
RESERVED = {-50103, -200022}
UNPLUGGED = {-201003, -88705, -88709}
NO_SUCH_CARD, NO_SUCH_CHANNEL, NOT_ABLE, WATCHDOG_EXPIRED = -200220, -200170, -200077, -200678


class Card:
    def __init__(self, device: str, name: str) -> None:
        self.device = device
        self.name = name
        self._tasks: list[Any] = []

    def __str__(self) -> str:
        return f"'{self.device}' (NI card {self.name})"

    def path(self, pin: str) -> str:
        return f"{self.name}/{pin}"

    def task(self) -> Any:
        return self.keep(nidaqmx.Task())

    def keep(self, task: Any) -> Any:
        self._tasks.append(task)
        return task

    def drop(self, task: Any) -> None:
        self._tasks.remove(task)
        with suppress(Error):
            task.close()

    def close(self) -> None:
        while self._tasks:
            self.drop(self._tasks[-1])

    def explain(self, error: Exception) -> RigloopError:
        if isinstance(error, DaqNotFoundError | DaqNotSupportedError):
            return DeviceError(
                f"{self} needs NI's driver. Install NI-DAQmx (Windows or Linux), and restart."
            )
        code = error.error_code if isinstance(error, DaqError) else 0
        # The lines after the first name the channel and the values that the card would take.
        lines = [line for line in str(error).splitlines() if line and not line.startswith("Task")]
        said = " ".join(lines)[:400]
        if code == NO_SUCH_CARD:
            return BadInput(
                f"devices.{self.device}: there is no NI card '{self.name}'. "
                "Plug it in, and set card to its name in NI MAX."
            )
        if code in (NO_SUCH_CHANNEL, NOT_ABLE):
            return BadInput(f"{self} cannot do what the rig file asks. Change that: {said}")
        if code in RESERVED:
            return DeviceError(
                f"{self} is busy. Close the other session, ScanImage or NI MAX's test panel."
            )
        if code in UNPLUGGED:
            return DeviceError(f"Lost the connection to {self}. Check its cable and its power.")
        if code == WATCHDOG_EXPIRED:
            return DeviceError(
                f"The PC stalled, and the watchdog of {self} turned its outputs off. "
                "Close other programs."
            )
        return DeviceError(f"{self} failed. Try its self-test in NI MAX. NI says: {said}")
