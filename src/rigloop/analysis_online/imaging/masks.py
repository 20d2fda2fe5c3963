"""The masks for a scan: those given, if they fit, or else tiles."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from rigloop.configs.imaging import ImagingSettings
from rigloop.core.errors import BadInput
from rigloop.core.imaging import Mask, PlaneMasks, Scan

TILES = "tiles"
BORDER = 1 / 32
MOST_TILES = 20_000
LEAST_SIDE_PX = 8


def masks_for(
    scan: Scan, masks: Sequence[PlaneMasks] | None, settings: ImagingSettings
) -> Sequence[PlaneMasks]:
    assert scan.shape is not None
    if min(scan.shape) < LEAST_SIDE_PX:
        raise BadInput(
            f"Frames of {_size(scan.shape)} are too small to be a field of view. "
            "Give a movie of frames × y × x."
        )
    if masks is None:
        return _tiles(scan.shape, scan.planes, settings)
    if len(masks) == scan.slots:  # Suite2p was given the flyback frames as planes
        masks = masks[: scan.planes]
    if len(masks) != scan.planes:
        raise BadInput(
            f"The ROIs from {masks[0].source} are for {len(masks)} plane(s), and the recording has "
            f"{scan.planes}. Give ROIs for each plane, or set imaging.planes."
        )
    return [_fitted(each, scan.shape) for each in masks]


def _fitted(masks: PlaneMasks, shape: tuple[int, int]) -> PlaneMasks:
    misfit = f"The masks from {masks.source} do not fit the frames, which are {_size(shape)}"
    fix = "Use ROIs from this field, at this size."
    if masks.shape not in (None, shape):
        raise BadInput(f"{misfit}: they were drawn on {_size(masks.shape or shape)}. {fix}")
    cells = {}
    for roi, (y, x, weight) in masks.cells.items():
        inside = (y >= 0) & (y < shape[0]) & (x >= 0) & (x < shape[1])
        if inside.mean() < 0.5:  # an outline drawn by hand may stray a little over the edge
            raise BadInput(f"{misfit}: ROI {roi} reaches y = {y.max()}, x = {x.max()}. {fix}")
        cells[roi] = Mask(y[inside], x[inside], weight[inside])
    image = masks.image if masks.image is not None and masks.image.shape == shape else None
    return PlaneMasks(masks.source, cells, masks.rejected, shape, image)


def _tiles(shape: tuple[int, int], planes: int, settings: ImagingSettings) -> list[PlaneMasks]:
    # A tile that moved in and out of view would put the motion into the PCA.
    border_px = ceil(BORDER * min(shape)) if settings.motion_correction else 0
    spans = [np.arange(border_px, size - border_px) for size in shape]
    # A small field gets smaller tiles, so that the PCA has at least 16 to work with.
    side_px = min(settings.tile_px, min(map(len, spans)) // 4)
    rows, columns = (np.array_split(span, len(span) // side_px) for span in spans)
    if len(rows) * len(columns) * planes > MOST_TILES:
        raise BadInput(f"There would be over {MOST_TILES:,} tiles. Raise imaging.tile_px.")
    masks = [
        Mask(np.repeat(y, len(x)), np.tile(x, len(y)), np.ones(len(y) * len(x)))
        for y in rows
        for x in columns
    ]
    return [PlaneMasks(TILES, dict(enumerate(masks)), shape=shape)] * planes


def _size(shape: tuple[int, int]) -> str:
    return f"{shape[0]} × {shape[1]} pixels"
