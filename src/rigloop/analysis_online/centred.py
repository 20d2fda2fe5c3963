"""ΔF/F and activity of a finished recording, where the future is known as well as the past."""

import numpy as np
from numpy.typing import ArrayLike

from rigloop.analysis_online.arrays import Singles, numbers, positive
from rigloop.analysis_online.baseline import RollingBaseline
from rigloop.analysis_online.deconvolution import deconvolve
from rigloop.configs.imaging import PopulationSettings
from rigloop.core.errors import BadInput

VALUES_AT_ONCE = 1_000_000


def centred_activity(
    f: ArrayLike, rate_hz: float, settings: PopulationSettings | None = None
) -> tuple[Singles, Singles]:
    """ΔF/F and deconvolved activity from neuropil-corrected F, samples × cells.

    F0's window is centred on each sample, and is cut short at the recording's ends. Cells are
    independent, so a long recording can be given a few cells at a time.
    """
    settings = settings or PopulationSettings()
    window = settings.baseline_samples(positive(rate_hz, "rate_hz"))
    traces = numbers(f, "f")
    if traces.ndim != 2:
        raise BadInput(f"f has shape {traces.shape}. Give samples × cells.")
    ahead = (window - 1) // 2
    dff = np.full(traces.shape, np.nan, np.float32)
    step = max(1, min(256, VALUES_AT_ONCE // (len(traces) + window)))
    for first in range(0, traces.shape[1], step):
        block = traces[:, first : first + step].astype(np.float64)
        baseline = RollingBaseline(block.shape[1], window, settings.baseline_percentile)
        f0 = baseline.update_many(np.pad(block, ((0, ahead), (0, 0)), constant_values=np.nan))
        f0 = f0[ahead:]
        known = (f0 > 0) & np.isfinite(block)
        np.divide(block - f0, f0, out=dff[:, first : first + step], where=known)
    return dff, deconvolve(dff, rate_hz, settings.tau_s).astype(np.float32, copy=False)
