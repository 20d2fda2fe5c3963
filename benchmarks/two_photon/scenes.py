"""Synthetic cortex with known shifts and activity, made without any of rigloop's analysis."""

import numpy as np
from scipy import fft, ndimage, signal, sparse

from rigloop.core.imaging import Mask

COUNTS_PER_PHOTON, DARK_COUNT = 30, 100


def moved_frames(shape, photons, most_px, n_frames, radius_px=4.5, seed=0):
    """A reference, int16 frames with flashing cells and shot noise, and their true shifts.

    Frames are cut from a larger field that is moved exactly, by its Fourier phase. The reference
    has the noise of a mean of 30 frames.
    """
    rng = np.random.default_rng(seed)
    margin = int(most_px) + 12
    size = [fft.next_fast_len(side + 2 * margin, real=True) for side in shape]
    n_cells = size[0] * size[1] // 500
    places = rng.integers(size[0], size=n_cells), rng.integers(size[1], size=n_cells)
    distance = np.hypot(*np.mgrid[-10:11, -10:11]) / radius_px
    cell = fft.rfft2(ndimage.gaussian_filter((distance < 1) - 0.5 * (distance < 0.45), 0.9), size)
    haze = ndimage.gaussian_filter(rng.normal(size=size), 12, mode="wrap")
    neuropil = fft.rfft2(1 + 0.15 * haze / haze.std())
    resting = rng.uniform(0.3, 1.5, n_cells) * max(1, 4.5 / radius_px)

    def counts(shift, brightness, exposure):
        points = np.zeros(size)
        np.add.at(points, places, brightness)
        spectrum = neuropil + fft.rfft2(points) * cell
        field = fft.irfft2(ndimage.fourier_shift(spectrum, shift, size[1]), size)
        view = field[margin : margin + shape[0], margin : margin + shape[1]].clip(0)
        return rng.poisson(view * photons * exposure) / exposure * COUNTS_PER_PHOTON + DARK_COUNT

    shifts = rng.uniform(-most_px, most_px, (n_frames, 2))
    flashes = (rng.random((n_frames, n_cells)) < 0.1) * rng.exponential(2, (n_frames, n_cells))
    frames = [counts(s, resting * (1 + f), 1) for s, f in zip(shifts, flashes, strict=True)]
    return counts((0, 0), 1.2 * resting, 30), np.array(frames, np.int16), shifts


def moved_movie(movie, most_px, seed=0):
    """The same from a real, still movie: its mean, and its frames moved by known amounts."""
    shifts = np.random.default_rng(seed).uniform(-most_px, most_px, (len(movie), 2))
    moved = [
        ndimage.shift(f, s, np.float32, mode="mirror") for f, s in zip(movie, shifts, strict=True)
    ]
    inner = np.s_[..., most_px:-most_px, most_px:-most_px]
    return movie.mean(axis=0)[inner], np.array(moved)[inner].astype(np.int16), shifts


def calcium(n_samples, n_cells, rate_hz=30, noise=0.15, seed=0):
    """ΔF/F of cells whose firing follows six slow, shared factors."""
    rng = np.random.default_rng(seed)
    factors = signal.lfilter([0.4], [1, -0.9], rng.normal(size=(n_samples, 6)), axis=0)
    drive = np.exp((factors @ rng.normal(0, 0.4, (6, n_cells))).clip(-5, 3))
    spikes = rng.poisson(0.3 / rate_hz * drive)
    dff = signal.lfilter([0.3], [1, -np.exp(-1 / (1.25 * rate_hz))], spikes, axis=0)
    return dff + noise * rng.standard_normal(dff.shape, np.float32) if noise else dff


def round_masks(n_cells, side_px, seed=0):
    """Cells about 10 pixels across, or smaller where they would cover over half of the field."""
    rng = np.random.default_rng(seed)
    usual = min(5.0, np.sqrt(0.5 * side_px**2 / n_cells / np.pi))
    y, x = np.mgrid[-7:8, -7:8]
    masks = []
    for top, left in rng.integers(8, side_px - 8, (n_cells, 2)):
        distance = np.hypot(y, x) / (usual * rng.uniform(0.8, 1.2))
        inside = distance <= 1
        masks.append(Mask(y[inside] + top, x[inside] + left, 1.5 - distance[inside]))
    return masks


def recording(masks, side_px, n_frames, rate_hz, photons=5, seed=0):
    """Yields int16 frames of these cells as they fire, while the field wanders and bleaches."""
    rng = np.random.default_rng(seed)
    y, x, weight = map(np.concatenate, zip(*masks, strict=True))
    cell = np.repeat(np.arange(len(masks)), [len(mask.y) for mask in masks])
    side = side_px + 32
    place = (y + 16) * side + x + 16
    paint = sparse.csc_array((weight, (place, cell)), (side * side, len(masks)), np.float32)
    resting = rng.uniform(0.5, 1.5, len(masks))
    noise = rng.standard_normal(16 * side_px**2, np.float32)
    wander = signal.lfilter([0.7], [1, -0.9], rng.normal(size=(n_frames, 2)), axis=0).clip(-14, 14)
    for n, dff in enumerate(calcium(n_frames, len(masks), rate_hz, 0, seed)):
        field = 1 + (paint @ (resting * (1 + dff)).astype(np.float32)).reshape(side, side)
        (top, down), (left, right) = (divmod(16 - float(each), 1) for each in wander[n])
        field = field[int(top) :, int(left) :][: side_px + 1, : side_px + 1]
        field = field[:-1] + down * (field[1:] - field[:-1])
        field = field[:, :-1] + right * (field[:, 1:] - field[:, :-1])
        field *= photons * 0.5 ** (n / rate_hz / 1200)
        field += np.sqrt(field) * noise[rng.integers(15 * side_px**2) :][: field.size].reshape(
            field.shape
        )
        yield (field * COUNTS_PER_PHOTON + DARK_COUNT).astype(np.int16)
