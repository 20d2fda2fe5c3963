"""What a microscope delivers, and where its cells are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


@dataclass(frozen=True)
class Cells:
    """A table with a row for each cell, in order of plane."""

    plane: NDArray[np.int64]
    roi: NDArray[np.int64]
    """Its number where it came from: a Suite2p row, a place in an ImageJ set, a label."""
    y_px: NDArray[np.float64]
    x_px: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.plane)

    def in_plane(self, plane: int) -> slice:
        first, stop = np.searchsorted(self.plane, [plane, plane + 1])
        return slice(int(first), int(stop))

    def columns(self, frame_s: float, moved_px: Any = (0, 0)) -> dict[str, NDArray[Any]]:
        """As it is stored. `moved_px` is (dy, dx), for all cells or for each."""
        y_px, x_px = (np.stack([self.y_px, self.x_px], axis=1) + moved_px).T.copy()
        place = {"plane": self.plane, "roi": self.roi, "y_px": y_px, "x_px": x_px}
        return {**place, "time_offset_s": self.plane * frame_s}

    @classmethod
    def unplaced(cls, counts: Sequence[int]) -> "Cells":
        """So many cells in each plane, of which nothing more is known."""
        nowhere = np.full(sum(counts), np.nan)
        plane = np.repeat(np.arange(len(counts)), counts)
        return cls(plane, np.concatenate([np.arange(n) for n in counts]), nowhere, nowhere)


class Mask(NamedTuple):
    """One ROI's pixels."""

    y: NDArray[np.int64]
    x: NDArray[np.int64]
    weight: NDArray[np.float64]


@dataclass(frozen=True)
class PlaneMasks:
    """The ROIs of one plane."""

    source: str
    cells: dict[int, Mask]
    """By ROI number."""
    rejected: Sequence[Mask] = ()
    """ROIs that get no trace, but are not neuropil either."""
    shape: tuple[int, int] | None = None
    """Of the frames that they were drawn on, where the file says."""
    image: NDArray[np.float32] | None = None
    """What the field looked like then."""


def cells_of(planes: Sequence[PlaneMasks]) -> Cells:
    """Each cell at the centre of its mask."""
    rows = [
        (plane, roi, mask.y.mean(), mask.x.mean())
        for plane, masks in enumerate(planes)
        for roi, mask in masks.cells.items()
    ]
    plane, roi, y_px, x_px = np.array(rows).reshape(-1, 4).T
    return Cells(plane.astype(np.int64), roi.astype(np.int64), y_px.copy(), x_px.copy())


def mask_pixels(planes: Sequence[PlaneMasks]) -> dict[str, NDArray[Any]]:
    """A table with a row for each pixel of each cell."""
    masks = [mask for plane in planes for mask in plane.cells.values()]
    y, x, weight = map(np.concatenate, zip(*masks, strict=True))
    cell = np.repeat(np.arange(len(masks), dtype=np.int32), [len(mask.y) for mask in masks])
    pixels = {"y_px": y.astype(np.int16), "x_px": x.astype(np.int16)}
    return {"cell": cell, **pixels, "weight": weight.astype(np.float32)}


@dataclass(frozen=True)
class Scan:
    """How an acquisition is laid out. A sample is one frame of each plane."""

    rate_hz: float
    """Samples a second."""
    planes: int = 1
    flyback: int = 0
    """Frames at the end of each volume that show no plane."""
    shape: tuple[int, int] | None = None
    """None where the frames are ready traces."""
    cells: Cells | None = field(default=None, compare=False)
    """Whose traces they are, where they are ready traces."""
    full_scale: float | None = None
    """The value of a saturated pixel, where it is below the largest that the type holds."""

    @property
    def slots(self) -> int:
        return self.planes + self.flyback

    @property
    def frame_s(self) -> float:
        return 1 / (self.rate_hz * self.slots)

    def place(self, number: int) -> tuple[int, int]:
        """A frame's sample and slot, from 0. Slots past the last plane are flyback."""
        return divmod(number - 1, self.slots)


class Frame(Struct):
    """One scan of one plane."""

    number: int
    """From 1, over the whole acquisition, flyback frames included."""
    stamp_s: float
    """When it began, on the scanner's clock."""
    values: NDArray[Any]
    """Pixels (y, x); or ready traces (2, cells), which are F and then the neuropil."""
    file: str = ""
    page: int = -1
