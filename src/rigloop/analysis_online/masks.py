"""The pixels that give each cell's trace, and the neuropil around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rigloop.analysis_online.arrays import Flags, Floats, Integers, numbers
from rigloop.core.errors import BadInput
from rigloop.core.imaging import Mask

GAP_PX = 2  # between a cell and its neuropil
NEUROPIL_PIXELS = 350
FARTHEST_PX = 50  # that the neuropil reaches from a cell, however crowded the field


class Patch(NamedTuple):
    """Weights over a rectangle of the frame."""

    top: int
    left: int
    weights: Floats | Flags


def checked(mask: Mask, shape: tuple[int, int], name: str) -> Mask:
    """The pixels of `mask` that have weight."""
    y, x, weight = (numbers(each, name) for each in mask)
    if not (y.ndim == 1 and y.shape == x.shape == weight.shape):
        raise BadInput(f"{name} needs a y, an x and a weight for each of its pixels.")
    if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
        raise BadInput(f"{name} has no pixels, or a negative or missing weight. Draw it again.")
    if not ((y >= 0) & (y < shape[0]) & (x >= 0) & (x < shape[1])).all():
        raise BadInput(
            f"{name} reaches outside frames of {shape[0]} × {shape[1]} pixels. "
            "Give masks that were drawn on frames of this size."
        )
    kept = weight > 0
    return Mask(y[kept].astype(np.int64), x[kept].astype(np.int64), weight[kept].astype(np.float64))


def cell_patch(mask: Mask) -> Patch:
    top, left = int(mask.y.min()), int(mask.x.min())
    weights = np.zeros((mask.y.max() + 1 - top, mask.x.max() + 1 - left))
    np.add.at(weights, (mask.y - top, mask.x - left), mask.weight)
    return Patch(top, left, weights)


def neuropil_patches(
    masks: Sequence[Mask], rejected: Sequence[Mask], shape: tuple[int, int]
) -> list[Patch]:
    """For each cell, the pixels of no ROI in the least box around it that has enough of them."""
    free = np.ones(shape, np.bool_)
    for mask in (*masks, *rejected):
        free[mask.y, mask.x] = False
    counts = np.pad(free.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    patches = [_surround(mask, free, counts) for mask in masks]
    if masks and not any(patch.weights.any() for patch in patches):
        raise BadInput("The masks leave no pixel for the neuropil. Set neuropil_factor to 0.")
    return patches


def _surround(mask: Mask, free: Flags, counts: Integers) -> Patch:
    margins = np.arange(GAP_PX, FARTHEST_PX + 1)
    tops, lefts = np.maximum(mask.y.min() - margins, 0), np.maximum(mask.x.min() - margins, 0)
    bottoms = np.minimum(mask.y.max() + 1 + margins, free.shape[0])
    rights = np.minimum(mask.x.max() + 1 + margins, free.shape[1])

    near = np.zeros((bottoms[0] - tops[0], rights[0] - lefts[0]), np.bool_)
    near[mask.y - tops[0], mask.x - lefts[0]] = True
    for _ in range(GAP_PX):
        core = near.copy()
        near[1:] |= core[:-1]
        near[:-1] |= core[1:]
        near[:, 1:] |= core[:, :-1]
        near[:, :-1] |= core[:, 1:]
    gap = np.count_nonzero(near & free[tops[0] : bottoms[0], lefts[0] : rights[0]])

    found = counts[bottoms, rights] - counts[tops, rights] - counts[bottoms, lefts]
    found += counts[tops, lefts] - gap
    box = np.argmax(found >= min(NEUROPIL_PIXELS, found[-1]))
    top, left = int(tops[box]), int(lefts[box])
    weights = free[top : bottoms[box], left : rights[box]].copy()
    weights[tops[0] - top : bottoms[0] - top, lefts[0] - left : rights[0] - left] &= ~near
    return Patch(top, left, weights)
