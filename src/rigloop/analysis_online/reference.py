"""A sharp reference image from frames that are themselves moving."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rigloop.analysis_online.arrays import Floats, Singles, filled, numbers
from rigloop.analysis_online.motion import MotionCorrector
from rigloop.core.errors import BadInput


def build_reference(frames: ArrayLike) -> Singles:
    """The mean of frames × y × x once aligned, at their median position. Blanks are left out."""
    stack = numbers(frames, "frames")
    if stack.ndim != 3 or not stack.size:
        raise BadInput(f"frames has shape {stack.shape}. Give frames × y × x.")
    images = [image for frame in stack if np.ptp(image := filled(frame).astype(np.float32)) > 0]
    if not images:
        raise BadInput("The frames for the reference are all blank. Check the shutter and the PMT.")
    # The mean of frames that are far apart has several peaks, so it grows from one typical frame.
    blur = _mean(images, np.zeros((len(images), 2)))
    blur -= blur.mean()
    images.sort(key=lambda image: -float((image * blur).sum(dtype=np.float64) / image.std()))
    shifts = np.zeros((len(images), 2))
    sizes = [4**n for n in range(10) if 4**n < len(images)]
    for size in sizes:
        _align(images, shifts, slice(size), slice(size, 4 * size))
    # Each half is aligned to the other. In a mean that holds it, a dim frame finds its own noise.
    for half in (0, 1) if sizes else ():
        _align(images, shifts, slice(half, None, 2), slice(1 - half, None, 2))
    shifts -= np.median(shifts, axis=0)
    return _mean(list(map(_nudged, images, np.rint(shifts) - shifts)), shifts)


def _nudged(image: Singles, shift: Floats) -> Singles:
    """Moved by under a pixel, through its phase, which unlike interpolation does not blur it."""
    spectrum = fft.rfft2(image)
    spectrum *= np.exp(-2j * np.pi * shift[0] * fft.fftfreq(image.shape[0]))[:, None]
    spectrum *= np.exp(-2j * np.pi * shift[1] * fft.rfftfreq(image.shape[1]))
    return np.asarray(fft.irfft2(spectrum, image.shape))


def _align(images: list[Singles], shifts: Floats, fixed: slice, moving: slice) -> None:
    shifts -= np.median(shifts[fixed], axis=0)
    corrector = MotionCorrector(_mean(images[fixed], shifts[fixed]))
    shifts[moving] = [corrector.estimate(image) for image in images[moving]]


def _mean(images: list[Singles], shifts: Floats) -> Singles:
    """Of the images moved back by whole pixels."""
    total, weight = np.zeros((2, *images[0].shape), np.float32)
    for image, (y, x) in zip(images, np.rint(shifts).astype(np.int64), strict=True):
        here = overlap(image.shape, -y, -x)
        total[here] += image[overlap(image.shape, y, x)]
        weight[here] += 1
    mean: Singles = np.full_like(total, images[0].mean())
    np.divide(total, weight, out=mean, where=weight > 0)
    return mean


def overlap(shape: tuple[int, ...], y: int, x: int) -> tuple[slice, slice]:
    return slice(max(y, 0), shape[0] + min(y, 0)), slice(max(x, 0), shape[1] + min(x, 0))
