"""Decoded movie frames, kept in a temporary file: 30 s of 1080p would fill 1.9 GB of memory."""

import shutil
import tempfile

import numpy as np

from rigloop.core.errors import BadInput
from rigloop.drivers.display.clips import Clip, Frame

SPARE_BYTES = 500_000_000


class Spool:
    """Decodes a clip once. The system's file cache then serves it from whatever memory is free."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        self._frame = np.empty(clip.shape, np.uint8)
        needed, folder = clip.n_frames * self._frame.size, tempfile.gettempdir()
        if needed + SPARE_BYTES > shutil.disk_usage(folder).free:
            raise BadInput(
                f"The decoded movie needs {(needed + SPARE_BYTES) / 1e9:.1f} GB free in {folder}. "
                "Make room there, set TMPDIR to another folder, or scale the movie down."
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._file.writelines(frame.data for frame in clip.frames())
            self._file.flush()
        except BaseException:
            self.close()
            raise

    def read(self, index: int) -> Frame:
        """The frame, in a buffer that the next call reuses."""
        self._file.seek(index * self._frame.size)
        self._file.readinto(self._frame.data)
        return self._frame

    def close(self) -> None:
        self._file.close()
