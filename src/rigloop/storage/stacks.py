"""Files of plain frames: any TIFF that is not ScanImage's own, and HDF5."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from math import inf, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.core.errors import BadInput
from rigloop.storage.scanimage_header import has_settings, read_header

RATE_ATTRIBUTES = ("rate_hz", "frame_rate_hz", "frame_rate", "fs", "fr", "rate")
SECONDS_IN = {"sec": 1.0, "s": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
MOST_CHANNELS = 4
MAX_BLOCK_BYTES = 256_000_000


class Stack(ABC):
    path: Path
    shape: tuple[int, int]
    n_frames: int
    planes = 1
    rate_hz: float | None = None
    about_rate = ""
    """Why a rate that the file seems to have is not used."""

    @abstractmethod
    def frames(self) -> Generator[tuple[int, NDArray[Any]]]:
        """Each frame, with its page's index."""


class TiffStack(Stack):
    def __init__(self, path: Path, channel: int | None) -> None:
        self.path = path
        with self._opened() as tiff:
            first = tiff.pages.first
            if len(first.shape) != 2 or first.dtype is None or first.dtype.kind not in "fiu":
                raise BadInput(f"{path} is not a greyscale movie. Save one channel, as greyscale.")
            self.shape = first.shape
            self._dtype = first.dtype.newbyteorder(tiff.byteorder)
            imagej = tiff.imagej_metadata or {}
            # Finding the series of any other file takes as long as reading it, and tells nothing.
            described = tiff.is_imagej or tiff.is_ome or _is_shaped(first)
            if described and len(tiff.series) == 1:
                series = tiff.series[0]
                sizes = dict(zip(series.axes[:-2], series.shape, strict=False))
                self._pages, self._offset = prod(series.shape[:-2]), series.dataoffset
            else:
                sizes, self._pages, self._offset = {}, len(tiff.pages), None
            self._check_whole(tiff, imagej.get("images", 0))
            self._read_rate(imagej, tiff.ome_metadata or "")
            if text := next(filter(has_settings, (first.software, first.description)), None):
                self._check_resaved(text.replace("\r", "\n"))
        self._choose_pages(sizes, channel or 1)

    def frames(self) -> Generator[tuple[int, NDArray[Any]]]:
        size = prod(self.shape)
        with self._opened() as tiff:
            for page in self._wanted:
                if self._offset is None:
                    pixels = tiff.pages[page].asarray()
                    if pixels.shape != self.shape:
                        raise BadInput(f"{self.path} has pages of two sizes. Save the movie alone.")
                    yield page, pixels
                else:  # ImageJ's large files have a single page, and then only pixels
                    tiff.filehandle.seek(self._offset + page * size * self._dtype.itemsize)
                    yield page, tiff.filehandle.read_array(self._dtype, size).reshape(self.shape)

    def _choose_pages(self, sizes: dict[str, int], channel: int) -> None:
        if list(sizes) == ["C"] and sizes["C"] > MOST_CHANNELS:  # how a bare stack is often saved
            sizes = {"T": sizes["C"]}
        channels = sizes.get("C", 1)
        if channel > channels:
            raise BadInput(f"{self.path} has no channel {channel}. It has {channels}.")
        pages = np.arange(self._pages).reshape(*sizes.values() or [-1])
        if "C" in sizes:
            pages = pages.take(channel - 1, axis=list(sizes).index("C"))
        if pages.ndim > 1:
            if [axis for axis in sizes if axis != "C"] != ["T", "Z"]:
                raise BadInput(
                    f"{self.path} has {pages.ndim + 2} dimensions and does not say which is time. "
                    "Save it as frames × y × x, or as an ImageJ hyperstack."
                )
            self.planes = sizes["Z"]
        self._wanted = pages.ravel().tolist()
        self.n_frames = len(self._wanted)

    def _check_whole(self, tiff: Any, promised: int) -> None:
        if self._offset is None:
            last = tiff.pages[-1]
            end = last.dataoffsets[-1] + last.databytecounts[-1]
        else:
            end = self._offset + self._pages * prod(self.shape) * self._dtype.itemsize
        if end > tiff.filehandle.size or promised > self._pages:
            raise ValueError("it ends before its last frame")

    def _check_resaved(self, settings: str) -> None:
        """ScanImage's pages, compressed afterwards, may be of several channels or planes."""
        header = read_header(settings, self.shape, str(self.path), rate_hz=1)
        if len(header.channels) * header.scan.slots > 1:
            raise BadInput(
                f"{self.path} interleaves ScanImage's channels or planes, but was compressed or "
                "saved again. Use the file as ScanImage wrote it."
            )

    def _read_rate(self, imagej: dict[str, Any], ome: str) -> None:
        step = dict(re.findall(r'\bTimeIncrement(Unit)?="([^"]+)"', ome))
        interval = float(imagej.get("finterval", step.get("", 0)))
        interval_s = interval * SECONDS_IN.get(imagej.get("tunit", step.get("Unit", "s")), 0)
        if 0 < interval_s < inf:
            self.rate_hz = 1 / interval_s
        elif "fps" in imagej:
            self.about_rate = f" (its fps={imagej['fps']} is only ImageJ's playback speed)"

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import tifffile

        # tifffile logs a broken chain of pages and carries on with those before the break.
        logger, complaints = logging.getLogger("tifffile"), _Complaints()
        logger.addHandler(complaints)
        try:
            with _reading(self.path), tifffile.TiffFile(self.path, is_scanimage=False) as tiff:
                yield tiff
                if complaints.errors:
                    raise ValueError("its chain of pages breaks off")
        finally:
            logger.removeHandler(complaints)


def _is_shaped(page: Any) -> bool:
    """Whether tifffile wrote it as the first page of an array of frames."""
    return re.match(r'{"shape": \[\d+, \d+, \d', page.description) is not None


class _Complaints(logging.Handler):
    errors = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.errors += record.levelno >= logging.ERROR


class Hdf5Stack(Stack):
    """An array of frames × y × x, or of volumes × planes × y × x."""

    def __init__(self, path: Path, dataset: str | None) -> None:
        import h5py

        self.path = path
        with _reading(path), h5py.File(path, "r") as file:
            found: list[str] = []
            file.visititems(lambda name, node: found.append(name) if _is_movie(node) else None)
            self._name = self._choose(found, dataset)
            movie = file[self._name]
            self.shape, self.n_frames = movie.shape[-2:], prod(movie.shape[:-2])
            self.planes = prod(movie.shape[1:-2])
            for node in (movie, movie.parent, movie.parent.get("starting_time", movie), file):
                for key in RATE_ATTRIBUTES:
                    value = np.asarray(node.attrs.get(key, 0))
                    if value.size == 1 and value.dtype.kind in "fiu" and 0 < value.item() < inf:
                        self.rate_hz = self.rate_hz or float(value.item())

    def frames(self) -> Generator[tuple[int, NDArray[Any]]]:
        import h5py

        with _reading(self.path), h5py.File(self.path, "r") as file:
            movie = file[self._name]
            # Whole chunks, or a compressed one would be unpacked again for each of its frames.
            most = MAX_BLOCK_BYTES // (prod(movie.shape[1:]) * movie.dtype.itemsize)
            step = max(1, min(movie.chunks[0] if movie.chunks else 1, most))
            for first in range(0, len(movie), step):
                block = movie[first : first + step].reshape(-1, *self.shape)
                native = block.astype(block.dtype.newbyteorder("="), copy=False)
                yield from enumerate(native, first * self.planes)

    def _choose(self, found: list[str], dataset: str | None) -> str:
        chosen = [name for name in found if dataset is None or name == dataset.lstrip("/")]
        if len(chosen) == 1:
            return chosen[0]
        if not found:
            raise BadInput(f"{self.path} holds no array of frames × y × x. Check the path.")
        raise BadInput(
            f"{self.path} holds these movies: {', '.join(found[:10])}. "
            f"Choose one with --set imaging.dataset={found[0]}."
        )


def _is_movie(node: Any) -> bool:
    return getattr(node, "ndim", 0) in (3, 4) and node.dtype.kind in "fiu" and all(node.shape[1:])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # each codec has errors of its own
        how = "a page is incomplete" if isinstance(error, LookupError) else str(error).rstrip(".")
        raise BadInput(
            f"Cannot read {path}, which is truncated or damaged: {how}. "
            "Copy it again from where it was recorded."
        ) from None
