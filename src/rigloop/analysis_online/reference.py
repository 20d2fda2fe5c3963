"""A sharp reference image from frames that are themselves moving."""

import numpy as np
from numpy.typing import ArrayLike

from rigloop.analysis_online.arrays import Floats, Singles, numbers
from rigloop.analysis_online.motion import MotionCorrector
from rigloop.core.errors import BadInput

ROUNDS = 3


def build_reference(frames: ArrayLike) -> Singles:
    """The mean of frames × y × x once aligned, at their median position. Blanks are left out."""
    stack = numbers(frames, "frames")
    if stack.ndim != 3 or not stack.size:
        raise BadInput(f"frames has shape {stack.shape}. Give frames × y × x.")
    images = [image for frame in stack if np.ptp(image := _singles(frame)) > 0]
    if not images:
        raise BadInput("The frames for the reference are all blank. Check the shutter and the PMT.")
    # Each half is aligned to the other. In a mean that holds it, a dim frame would find its own
    # noise, and stay where it is.
    shifts = np.zeros((len(images), 2))
    halves = [slice(0, None, 2), slice(1, None, 2)]
    for step in range(2 * ROUNDS if len(images) > 1 else 0):
        fixed, moving = halves[step % 2], halves[1 - step % 2]
        corrector = MotionCorrector(_mean(images[fixed], np.rint(shifts[fixed])))
        shifts[moving] = [corrector.estimate(image) for image in images[moving]]
    return _mean(images, shifts - np.median(shifts, axis=0))


def _singles(frame: Floats) -> Singles:
    return np.nan_to_num(frame.astype(np.float32), posinf=0, neginf=0)


def _mean(images: list[Singles], shifts: Floats) -> Singles:
    total, weight = np.zeros((2, *images[0].shape), np.float32)
    for image, shift in zip(images, shifts, strict=True):
        whole = np.floor(shift).astype(np.int64)
        down, right = (shift - whole).tolist()
        for y, share_y in ((whole[0], 1 - down), (whole[0] + 1, down)):
            for x, share_x in ((whole[1], 1 - right), (whole[1] + 1, right)):
                if share := share_y * share_x:
                    there, here = _overlap(image.shape, y, x), _overlap(image.shape, -y, -x)
                    total[here] += share * image[there]
                    weight[here] += share
    return np.divide(total, weight, out=np.full_like(total, images[0].mean()), where=weight > 0)


def _overlap(shape: tuple[int, ...], y: int, x: int) -> tuple[slice, slice]:
    return slice(max(y, 0), shape[0] + min(y, 0)), slice(max(x, 0), shape[1] + min(x, 0))
