"""What frames are correlated with: the reference, filtered to keep what tells position."""

import numpy as np
from scipy import fft

from rigloop.analysis_online.arrays import Floats

P = dict(soft=1.0, knee=0.06, low=0.5, wien=1.0, coarse=0.12, clow=0.5)


def fine_template(reference: Floats) -> Floats:
    """Bright spots are tempered, as they have the most shot noise and the most activity."""
    dark, middle = np.percentile(reference, [1, 50])
    scale = P["soft"] * (middle - dark + reference.std())
    spectrum = fft.dctn(np.arcsinh((reference - dark) / scale), norm="ortho")
    radius = _frequencies(reference.shape)
    gain = _above_noise(spectrum, radius) * _band(radius, P["knee"], P["low"])
    return np.asarray(fft.idctn(spectrum * gain, norm="ortho"))


def coarse_template(binned: Floats) -> Floats:
    gain = _band(_frequencies(binned.shape), P["coarse"], P["clow"])
    return np.asarray(fft.idctn(fft.dctn(binned) * gain))


def _frequencies(shape: tuple[int, ...]) -> Floats:
    """Of each cosine, in cycles per pixel. Cosines mirror the image, so its edges do not ring."""
    return np.hypot(*np.ix_(*(np.arange(n) / (2 * n) for n in shape)))


def _band(radius: Floats, knee: float, blur_px: float) -> Floats:
    return radius**2 / (radius**2 + knee**2) * np.exp(-2 * (np.pi * blur_px * radius) ** 2)


def _above_noise(spectrum: Floats, radius: Floats) -> Floats:
    """Wiener's gain: the share of the power at each frequency that is not the reference's noise."""
    rings = min(32, min(spectrum.shape) // 2)
    ring = (np.minimum(radius, 0.5) * 2 * rings).astype(np.int64).ravel()
    power = np.bincount(ring, spectrum.ravel() ** 2) / np.maximum(np.bincount(ring), 1)
    share = np.clip(1 - power[-1] / (power + 1e-300), 0, 1) ** P["wien"]
    if share[1:].max() < 0.5:  # as fine-grained as noise, so there is no telling them apart
        return np.ones(radius.shape)
    return np.interp(radius * 2 * rings - 0.5, np.arange(len(share)), share)
