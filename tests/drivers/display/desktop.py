"""A desktop of the tests' own, on which PsychoPy's windows open."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from rigloop.drivers.display.xvfb import start_xvfb

WIDTH, HEIGHT = 480, 270


@cache
def desktop():
    """DISPLAY's value, and the folder of its pixels. pyglet keeps to one for the whole process."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    return start_desktop(folder.name)[0], folder


def start_desktop(folder):
    return start_xvfb("-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-fbdir", str(folder), "-noreset")


def desktop_pixels(folder=None):
    """What a monitor would show now, from the X server's own memory."""
    dump = np.fromfile(Path(folder or desktop()[1].name) / "Xvfb_screen0", np.uint8)
    return dump[-WIDTH * HEIGHT * 4 :].reshape(HEIGHT, WIDTH, 4)[..., :3]
