"""The interface of a microscope."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from numpy.typing import DTypeLike
from pydantic import Field

from rigloop.configs.imaging import ImagingSettings
from rigloop.configs.schema import Schema
from rigloop.core.events import Event, Item
from rigloop.core.imaging import Frame, PlaneMasks, Scan


class MicroscopeSettings(Schema):
    trigger: str | None = None
    """The output port that starts an acquisition. Without one, a session waits for the Grab."""
    frame_clock: str | None = None
    """The input port that is active while a frame is scanned."""
    wait_s: float = Field(default=120, ge=0, le=3600)
    """How long a session waits for the Grab. At 0 it starts at once, and the Grab comes later."""


class Microscope(ABC):
    """Delivers the frames of one acquisition, in order.

    The constructor touches nothing. A source that cannot be reached raises `DeviceError`, and
    frames that cannot be used raise `BadInput`.
    """

    Settings: ClassVar[type[MicroscopeSettings]] = MicroscopeSettings
    """The keys of its `[devices.<name>]` table, less `driver`."""

    simulated: ClassVar[bool] = False
    """Whether its stamps are already times of the session."""

    scan: Scan | None = None
    """Known by the time that the first frame is read."""
    masks: Sequence[PlaneMasks] | None = None
    """Its cells, if it knows them."""
    pixel_types: Sequence[DTypeLike] = ("int16", "uint16")
    """Those that it may deliver, so that their code is compiled before the session."""
    due_ns: int | None = None
    """When the next frame will be whole, if that is known. Otherwise it is polled."""

    def __init__(self, name: str, settings: Any, imaging: ImagingSettings) -> None:
        self.name = name
        self.settings = settings
        self.imaging = imaging

    @abstractmethod
    def open(self) -> None:
        """Arm: only an acquisition that begins from now on is read."""

    @abstractmethod
    def read(self, now_ns: int) -> Frame | None:
        """The next frame, if it has come. Never waits."""

    def notice(self, event: Event) -> None:  # noqa: B027
        """For a twin, which must see the screen."""

    def news(self, now_ns: int) -> Sequence[Item]:
        """Warnings and tables of its own since it was last asked."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Never raises, even after a failed `open`."""
