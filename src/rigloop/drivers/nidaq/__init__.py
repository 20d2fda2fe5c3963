"""A National Instruments card, through the nidaqmx package."""

from rigloop.drivers.nidaq.board import NidaqBoard

__all__ = ["NidaqBoard"]
