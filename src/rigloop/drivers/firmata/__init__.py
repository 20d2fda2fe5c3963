"""An Arduino that runs StandardFirmata, or rigloop's own firmware."""

from rigloop.drivers.firmata.board import FirmataBoard

__all__ = ["FirmataBoard"]
