"""A desktop with no monitor, for drawing on a Linux machine that has none."""

import atexit
import os
import shutil
import subprocess

from rigloop.core.errors import BadInput


def start_xvfb(*options: str) -> tuple[str, "subprocess.Popen[bytes]"]:
    """Returns the value for DISPLAY, and the server, which is stopped when Python exits."""
    if shutil.which("Xvfb") is None:
        raise BadInput(
            "Drawing needs a desktop, and this machine has neither DISPLAY nor Xvfb. "
            "On Debian or Ubuntu: sudo apt install xvfb libgl1 libglu1-mesa libgl1-mesa-dri"
        )
    from_server, to_us = os.pipe()
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", str(to_us), "-nolisten", "tcp", *options],
        pass_fds=[to_us],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    atexit.register(server.terminate)
    os.close(to_us)
    with os.fdopen(from_server) as answer:
        number = answer.readline().strip()
    if not number:
        raise BadInput("Xvfb did not start. Run `Xvfb :99` to see why.")
    return f":{number}", server
