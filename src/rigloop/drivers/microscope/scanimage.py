"""ScanImage, through the TIFFs that it is writing or through a relay."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from rigloop.core.imaging import Frame
from rigloop.drivers.microscope.interface import Microscope, MicroscopeSettings

if TYPE_CHECKING:
    from rigloop.drivers.microscope.folder import GrowingFiles
    from rigloop.drivers.microscope.relayed import RelayedFrames


class ScanImageSettings(MicroscopeSettings):
    folder: Path | None = None
    """Where ScanImage saves, on this PC or on a share."""
    relay: str | None = Field(default=None, pattern=r"^[\w.-]+:\d{1,5}$")
    """The host and port that `rigloop relay` prints."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.folder is None) == (self.relay is None):
            raise ValueError("give either folder (where ScanImage saves) or relay (host:port).")
        return self


class ScanImage(Microscope):
    Settings = ScanImageSettings
    settings: ScanImageSettings

    _source: "GrowingFiles | RelayedFrames | None" = None

    def open(self) -> None:
        if self.settings.folder:
            from rigloop.drivers.microscope.folder import GrowingFiles

            self._source = GrowingFiles(self.settings.folder.expanduser(), self.imaging)
        elif self.settings.relay:
            from rigloop.drivers.microscope.relayed import RelayedFrames

            self._source = RelayedFrames(self.settings.relay, self.imaging)

    def read(self, now_ns: int) -> Frame | None:
        assert self._source is not None
        if frame := self._source.next_frame():
            self.scan = self._source.scan
        return frame

    def close(self) -> None:
        if self._source:
            self._source.close()
