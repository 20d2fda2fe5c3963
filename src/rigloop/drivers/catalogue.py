"""Finds a driver by the name that a rig file gives it."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from rigloop.core.errors import BadInput, suggest

GROUP = "rigloop.drivers"
SHIPPED = {
    "firmata": "rigloop.drivers.firmata:FirmataBoard",
    "nidaq": "rigloop.drivers.nidaq:NidaqBoard",
    "bpod": "rigloop.drivers.bpod:BpodBoard",
    "bpod-analog": "rigloop.drivers.bpod_analog:BpodAnalogBoard",
    "psychopy": "rigloop.drivers.display.psychopy:PsychopyDisplay",
    "scanimage": "rigloop.drivers.microscope.scanimage:ScanImage",
}


def find_driver(name: str, where: str) -> Any:
    """The driver's class: a `Board`, a `Display` or a `Microscope`."""
    if name in SHIPPED:
        return EntryPoint(name, SHIPPED[name], GROUP).load()
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        choices = [*SHIPPED, *installed.names]
        raise BadInput(f"{where}: there is no driver '{name}'. {suggest(name, choices)}")
    return installed[name].load()
