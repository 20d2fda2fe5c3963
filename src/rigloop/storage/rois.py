"""Cell masks from a Suite2p folder, an ImageJ ROI set or a label image."""

import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.core.errors import BadInput
from rigloop.core.imaging import Mask, PlaneMasks
from rigloop.storage.suite2p import find_planes

MAX_SIDE_PX = 8192
_KINDS = "a Suite2p folder, an ImageJ .zip or .roi, or a label image (.tif, .png or .npy)"


def read_masks(paths: Path | Sequence[Path]) -> list[PlaneMasks]:
    """The masks of each plane, in order. One path may hold several planes."""
    listed = [paths] if isinstance(paths, Path) else paths
    planes = [plane for path in listed for plane in _read(path)]
    if not any(plane.cells for plane in planes):
        raise BadInput(f"There are no cells in {', '.join(map(str, listed))}. Give {_KINDS}.")
    return planes


def _read(path: Path) -> list[PlaneMasks]:
    if not path.exists():
        raise BadInput(f"There are no ROIs at {path}: it does not exist. Give {_KINDS}.")
    if path.is_dir() or path.name in ("stat.npy", "ops.npy", "iscell.npy", "F.npy"):
        return [plane.masks() for plane in find_planes(path)]
    try:
        if path.suffix.lower() in (".zip", ".roi"):
            return [_imagej_set(path)]
        labels = _image(path)
    except BadInput:
        raise
    except (ValueError, OSError, EOFError, struct.error, zipfile.BadZipFile) as error:
        raise BadInput(f"Cannot read ROIs from {path}: {error}. Give {_KINDS}.") from None
    return [_labelled(path, plane) for plane in labels.reshape(-1, *labels.shape[-2:])]


def _image(path: Path) -> NDArray[Any]:
    labels: NDArray[Any]
    if path.suffix.lower() == ".npy":
        labels = np.load(path, mmap_mode="r", allow_pickle=False)
    elif path.suffix.lower() == ".png":
        from PIL import Image

        with Image.open(path) as image:
            labels = np.asarray(image)
        if labels.ndim == 3:
            raise ValueError("it is in colour, and labels are single numbers")
    else:
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            if tiff.series[0].size > MAX_SIDE_PX**2:
                raise ValueError("it is as large as a movie")
            labels = tiff.asarray()
    if labels.ndim not in (2, 3) or labels.dtype.kind not in "fiub":
        raise ValueError("it is not an image, or a stack with an image for each plane")
    return labels


def _labelled(path: Path, labels: NDArray[Any]) -> PlaneMasks:
    if not np.all((labels >= 0) & (labels == np.round(labels))):
        raise BadInput(
            f"{path} is not a label image. Use 0 for the background, and 1, 2, 3 … for the cells."
        )
    if labels.any() and labels[labels > 0].min() == labels.max():  # a binary mask, of all the cells
        from scipy import ndimage

        parts, count = ndimage.label(labels, np.ones((3, 3)))
        labels = parts if count > 1 else labels
    y, x = np.nonzero(labels)
    order = np.argsort(labels[y, x], kind="stable")
    numbers, firsts = np.unique(labels[y, x][order], return_index=True)
    cells = {
        int(number): Mask(y[pixels], x[pixels], np.ones(len(pixels)))
        for number, pixels in zip(numbers, np.split(order, firsts[1:]), strict=False)
    }
    return PlaneMasks(str(path), cells, shape=(labels.shape[0], labels.shape[1]))


def _imagej_set(path: Path) -> PlaneMasks:
    import roifile

    found = roifile.roiread(path)
    rois = found if isinstance(found, list) else [found]
    return PlaneMasks(str(path), {number: _filled(path, roi) for number, roi in enumerate(rois)})


def _filled(path: Path, roi: Any) -> Mask:
    """The pixels whose centres lie inside an ImageJ ROI."""
    kind = roi.roitype.name.lower()
    if kind not in ("polygon", "rect", "oval", "freehand", "traced"):
        raise BadInput(f"{path}: ROI '{roi.name}' is a {kind}, with no area. Redraw or delete it.")
    if max(roi.bottom, roi.right) > MAX_SIDE_PX:
        raise BadInput(f"{path}: ROI '{roi.name}' lies past pixel {MAX_SIDE_PX}. Delete it.")
    y, x = np.mgrid[max(roi.top, 0) : max(roi.bottom, 0), max(roi.left, 0) : max(roi.right, 0)]
    inside = np.ones(y.shape, bool)
    if kind == "oval" and y.size:
        across = (2 * x + 1 - roi.left - roi.right) / (roi.right - roi.left)
        down = (2 * y + 1 - roi.top - roi.bottom) / (roi.bottom - roi.top)
        inside = across**2 + down**2 <= 1
    elif kind != "rect" or roi.composite:
        inside = _within(roi.coordinates(multi=True), y + 0.5, x + 0.5)
    if not inside.any():
        raise BadInput(f"{path}: ROI '{roi.name}' covers no pixel. Redraw or delete it.")
    return Mask(y[inside], x[inside], np.ones(inside.sum()))


def _within(outlines: list[NDArray[Any]], y: NDArray[Any], x: NDArray[Any]) -> NDArray[np.bool_]:
    """By the even-odd rule, so that an outline within another is a hole."""
    inside = np.zeros(y.shape, bool)
    for outline in outlines:
        corners = np.asarray(outline, float)
        for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            if y0 != y1:
                inside ^= ((y0 > y) != (y1 > y)) & (x <= x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside
