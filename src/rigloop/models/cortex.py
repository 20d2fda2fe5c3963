"""A virtual visual cortex: tuned cells, their spikes, and the fluorescence that follows."""

from collections import deque
from dataclasses import dataclass
from math import exp, sqrt

import numpy as np
from numpy.typing import NDArray

from rigloop.core.seeds import random_stream
from rigloop.core.stimuli import Grey, Stimulus
from rigloop.models.cortex_tuning import Tuning

Floats = NDArray[np.float64]

TAU_S = 1.25
SPIKE_DFF = 0.2
NEUROPIL_SHARE = 0.7
"""How much of the neuropil's light reaches a cell's pixels."""
BLEACHING_S = 14_400.0
NOISE = 0.05
"""Of a ready trace, as a share of the cell's resting brightness."""
STATES = 3
"""Slow, shared fluctuations of spontaneous firing, which give the PCA something in the dark."""
STATE_TAU_S = 2.0
MOST_DRIVE = 3.0
"""The log of the most by which those raise a cell's firing."""
GAIN_SPREAD = 0.3
"""Of the log of a gain that all cells share for one presentation."""


@dataclass(frozen=True)
class Glow:
    """One sample, before any measurement noise. A resting cell gives about 1."""

    spikes: NDArray[np.int64]
    """Since the sample before."""
    cells: Floats
    neuropil: float


class VirtualCortex:
    """Sample k is the light at time k / rate_hz, and follows only what was shown before then."""

    def __init__(self, tuning: Tuning, rate_hz: float, seed: int) -> None:
        self.tuning = tuning
        self.rate_hz = rate_hz
        self._rng = random_stream(seed, "cortex")
        n_cells = tuning.n_cells
        traits = random_stream(tuning.seed, "cortex traits")
        self.brightness = traits.lognormal(0, 0.2, n_cells)
        self._resting_hz = traits.lognormal(np.log(0.15), 0.4, n_cells)
        self._loadings = traits.normal(0, 1, (n_cells, STATES)) * [0.8, 0.5, 0.35]
        self._states = self._rng.normal(0, 1, STATES)
        self._calcium = np.zeros(n_cells)
        self._sample = 0
        self._changes: deque[tuple[float, Stimulus]] = deque()
        self._shown: Stimulus = Grey()
        self._shown_s = 0.0
        self._gain = 1.0

    def see(self, time_s: float, stimulus: Stimulus) -> None:
        self._changes.append((time_s, stimulus))

    def step(self) -> Glow:
        """The next sample."""
        now_s, step_s = self._sample / self.rate_hz, 1 / self.rate_hz
        self._sample += 1
        kept = exp(-step_s / STATE_TAU_S)
        self._states = kept * self._states + self._rng.normal(0, sqrt(1 - kept**2), STATES)
        drive = np.minimum(self._loadings @ self._states, MOST_DRIVE)
        expected = self._resting_hz * np.exp(drive) * step_s
        from_s = now_s - step_s
        while self._changes and self._changes[0][0] < now_s:
            change_s, stimulus = self._changes.popleft()
            expected += self._evoked(from_s, change_s)
            from_s = max(from_s, change_s)
            self._shown, self._shown_s = stimulus, change_s
            self._gain = self._rng.lognormal(-(GAIN_SPREAD**2) / 2, GAIN_SPREAD)
        spikes = self._rng.poisson(expected + self._evoked(from_s, now_s))
        self._calcium = exp(-step_s / TAU_S) * self._calcium + SPIKE_DFF * spikes
        left = exp(-now_s / BLEACHING_S)
        neuropil = left * 0.6 * (1 + 0.3 * self._calcium.mean() + 0.03 * self._states[0])
        return Glow(spikes, left * self.brightness * (1 + self._calcium), float(neuropil))

    def measure(self, glow: Glow) -> NDArray[np.float32]:
        """F and neuropil (2, cells) as an extraction would give them, about 100 at rest."""
        traces = self._rng.standard_normal((2, len(glow.cells)), np.float32)
        traces[0] = NOISE * traces[0] + glow.cells + NEUROPIL_SHARE * glow.neuropil
        traces[1] = NOISE / 4 * traces[1] + glow.neuropil
        return traces * np.float32(100)

    def _evoked(self, from_s: float, to_s: float) -> Floats | float:
        """The spikes that the present stimulus is expected to add over a span."""
        if to_s <= from_s:
            return 0.0
        elapsed_s = (from_s + to_s) / 2 - self._shown_s
        return self.tuning.rate_hz(self._shown, elapsed_s) * (self._gain * (to_s - from_s))
