"""All that differs between Windows and POSIX about an open serial port."""

import os
import sys
import time
from contextlib import suppress
from typing import Any

WRITE_WITHIN_S = 0.2
WINDOWS_BUFFER_BYTES = 1 << 20


def handle_of(port: Any) -> int:
    """The OS handle of an open pyserial port."""
    if sys.platform == "win32":
        return int(port._port_handle)  # pyserial has no public way to it
    else:
        return int(port.fileno())


def tune(port: Any) -> None:
    """Ask for a buffer that outlasts a stall, and for small packets to be passed on at once."""
    if sys.platform == "win32":
        port.set_buffer_size(rx_size=WINDOWS_BUFFER_BYTES)
    else:
        with suppress(ValueError, NotImplementedError):  # only some Linux drivers have it
            port.set_low_latency_mode(True)


def write_to(handle: int, data: bytes) -> None:
    """Write through a copy of another process's handle. Raises `OSError`, and never hangs."""
    if sys.platform == "win32":
        import _winapi

        # pyserial opens ports for overlapped I/O, so a plain WriteFile on them is invalid.
        pending, _ = _winapi.WriteFile(handle, data, overlapped=True)
        if _winapi.WaitForSingleObject(pending.event, round(WRITE_WITHIN_S * 1000)):
            pending.cancel()
        data = data[pending.GetOverlappedResult(True)[0] :]
    else:
        deadline_s = time.perf_counter() + WRITE_WITHIN_S
        while data and time.perf_counter() < deadline_s:
            try:
                data = data[os.write(handle, data) :]
            except BlockingIOError:
                time.sleep(0.002)
    if data:
        raise TimeoutError("the device takes no more data")


def fix_for(error: Exception) -> str:
    """What to do about a port that would not open. pyserial gives the cause only as text."""
    denied = "PermissionError" in str(error) or "Permission denied" in str(error)
    if denied and sys.platform != "win32":
        return "You have no permission: run `sudo usermod -aG dialout $USER`, then log in again."
    # Windows says "access is denied" of a port that is in use.
    if denied or "exclusively lock" in str(error) or "busy" in str(error):
        return "It is busy: close the other session, MATLAB or the Arduino IDE's serial monitor."
    return f"Check that it is a serial port, and plug the device in again ({error})."
