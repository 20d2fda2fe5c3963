"""What each peer is asked to do. This runs in the peer's interpreter, where rigloop is absent."""

import io
import logging
import os
import sys
import warnings

from timing import clock, timed

# isort: split
import numpy as np


def _shifts(estimate, frames):
    estimate(frames[0])
    shifts, times_ms = timed(estimate, frames)
    return {"shifts": np.array(shifts, float), "ms": np.median(times_ms)}


def opencv_phase(reference, frames, most_px):
    import cv2

    cv2.setNumThreads(1)
    window = cv2.createHanningWindow(reference.shape[::-1], cv2.CV_32F)
    fixed = (reference - reference.mean()).astype(np.float32) * window
    return _shifts(lambda f: cv2.phaseCorrelate(fixed, f)[0][::-1], _tapered(frames, window))


def _tapered(frames, window):
    """Done outside the timing, in the peer's favour."""
    return [((frame - frame.mean()) * window).astype(np.float32) for frame in frames]


def opencv_template(reference, frames, most_px):
    import cv2

    cv2.setNumThreads(1)
    reach = int(most_px) + 2
    middle = reference[reach:-reach, reach:-reach].astype(np.float32)

    def estimate(frame):
        surface = cv2.matchTemplate(frame, middle, cv2.TM_CCOEFF_NORMED).astype(float)
        y, x = np.add(cv2.minMaxLoc(surface[1:-1, 1:-1])[3][::-1], 1)
        lines = (y, surface[y - 1 : y + 2, x]), (x, surface[y, x - 1 : x + 2])
        return [at - reach + (c - a) / (2 * (2 * b - a - c)) for at, (a, b, c) in lines]

    return _shifts(estimate, frames.astype(np.float32))


def scikit_image(reference, frames, most_px):
    from skimage.registration import phase_cross_correlation

    fixed = reference.astype(np.float32)
    options = {"upsample_factor": 50, "normalization": None}
    frames = frames.astype(np.float32)
    return _shifts(lambda frame: phase_cross_correlation(frame, fixed, **options)[0], frames)


def caiman_motion(reference, frames, most_px):
    import cv2
    from caiman.motion_correction import motion_correct_iteration_fast as correct

    cv2.setNumThreads(1)
    fixed, reach = reference.astype(np.float32), int(most_px) + 3
    frames = frames.astype(np.float32)
    return _shifts(lambda frame: np.negative(correct(frame, fixed, reach, reach)[1]), frames)


def _torch():
    import suite2p  # noqa: F401 (so that it is the package named as lacking)
    import torch

    torch.set_num_threads(1)
    return torch, torch.device("cpu")


def suite2p_motion(reference, frames, most_px):
    """Rigid only. Its time is the better of single frames and batches of ten."""
    torch, cpu = _torch()
    from suite2p.registration import register

    filters = register.compute_filters_and_norm(
        reference.astype(np.int16), block_size=None, device=cpu
    )
    share = max(0.1, (most_px + 1) / min(reference.shape))

    def estimate(batch):
        found = register.compute_shifts(filters, torch.from_numpy(batch), maxregshift=share)
        return int(found[0][0]), int(found[1][0])

    singly = _shifts(estimate, frames[:, None])
    return singly | {"ms": min(singly["ms"], min(timed(estimate, [frames[:10]] * 2)[1]) / 10)}


class _Movie:
    """Notes when each batch is read."""

    def __init__(self, frames):
        self.frames, self.shape, self.read_at = frames, frames.shape, []

    def __getitem__(self, batch):
        self.read_at.append(clock())
        return self.frames[batch]


def suite2p_traces(frames, pixels, weights, ends, own_neuropil):
    """Its fastest batch, without its set-up. Masks are cells, then as many neuropils."""
    _, cpu = _torch()
    from suite2p.extraction.extract import extract_traces

    masks = list(zip(np.split(pixels, ends[:-1]), np.split(weights, ends[:-1]), strict=True))
    cells = masks[: len(masks) // 2]
    neuropils = [where for where, _ in masks[len(cells) :]]
    if own_neuropil:
        neuropils = _suite2p_neuropils(cells, frames.shape[1:])
    movie = _Movie(np.concatenate([frames] * (200 // len(frames))))
    traces = extract_traces(movie, cells, neuropils, batch_size=100, device=cpu)
    batch_s = np.diff([*movie.read_at, clock()])
    return {"traces": np.concatenate(traces).T[: len(frames)], "ms": 1000 * batch_s.min() / 100}


def _suite2p_neuropils(cells, shape):
    from suite2p.extraction.masks import create_masks

    stats = [
        {"ypix": where // shape[1], "xpix": where % shape[1], "lam": weight, "radius": 5}
        for where, weight in cells
    ]
    return create_masks(stats, *shape, allow_overlap=True)[1]


def suite2p_oasis(dff, rate_hz, tau_s):
    _torch()
    from suite2p.extraction.dcnv import oasis

    rows = np.ascontiguousarray(dff.T)
    results, times_ms = timed(lambda f: oasis(f, 500, float(tau_s), float(rate_hz)), [rows] * 3)
    return {"activity": results[0].T, "ms": min(times_ms)}


if __name__ == "__main__":
    os.environ["NUMBA_THREADING_LAYER"] = "omp"  # which works on the thread that is timed
    warnings.simplefilter("ignore")
    logging.disable()
    answers, sys.stdout = sys.stdout, io.StringIO()
    for line in sys.stdin:
        job, path = line.rstrip("\n").split(" ", 1)
        with np.load(path) as file:
            arrays = dict(file)
        try:
            np.savez(path, **globals()[job](**arrays))
            print("done", file=answers, flush=True)
        except ModuleNotFoundError as error:
            print("lacks", error.name, file=answers, flush=True)
