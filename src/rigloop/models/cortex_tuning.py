"""What each cell of the virtual cortex responds to, and how a treatment changes that."""

from math import cos, radians, sin
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.core.seeds import random_stream
from rigloop.core.stimuli import Bar, Grating, Movie, Stimulus

Floats = NDArray[np.float64]

TUNED_SHARE = 0.8
FREQUENCY_OCTAVES = 1.2
"""The standard deviation of tuning to spatial and to temporal frequency."""
FIELD_DEG = 8.0
"""The standard deviation of a receptive field."""
MOVIE_FEATURES = 24
DEFAULT_HALF_FIELD_DEG = (53.0, 36.8)


class Tuning:
    """The evoked firing of each cell. The same seed gives the same cells.

    `gain` multiplies every evoked rate. `rotation_deg` turns each preferred direction, and turns
    the cell's weights on a movie's features by the same angle. `half_field_deg` is how far the
    screen reaches sideways and upwards from the point opposite the eye.
    """

    def __init__(
        self,
        n_cells: int,
        seed: int,
        gain: float = 1.0,
        rotation_deg: float = 0.0,
        half_field_deg: tuple[float, float] = DEFAULT_HALF_FIELD_DEG,
    ) -> None:
        self.n_cells, self.seed = n_cells, seed
        rng = random_stream(seed, "cortex tuning")
        tuned = rng.random(n_cells) < TUNED_SHARE
        self.peak_hz = gain * tuned * rng.lognormal(np.log(12), 0.35, n_cells)
        self.direction_deg = (rng.uniform(0, 360, n_cells) + rotation_deg) % 360
        self.concentration = rng.uniform(0.7, 3.0, n_cells)
        self.opposite = rng.uniform(0.1, 1.0, n_cells)
        self.spatial_cpd = 0.03 * 2 ** rng.normal(0, 0.5, n_cells)
        self.temporal_hz = 0.8 * 2 ** rng.normal(0, 0.5, n_cells)
        self.place = rng.random((n_cells, 2))
        """Where it lies in the field of view, as a share of each side (y, x)."""
        self._half_field_deg = np.array(half_field_deg)
        # A retinotopic map: azimuth grows to the right of the image, and elevation upwards.
        self.field_deg = (self.place[:, ::-1] - 0.5) * [1.6, -1.6] * self._half_field_deg
        weights, others = rng.normal(0, MOVIE_FEATURES**-0.5, (2, n_cells, MOVIE_FEATURES))
        turn = radians(rotation_deg)
        self._movie_weights = cos(turn) * weights + sin(turn) * others
        self._movie_hz = rng.uniform(0.05, 0.9, MOVIE_FEATURES)
        self._movie_phases = rng.random(MOVIE_FEATURES)
        self._last: tuple[Stimulus | None, Floats] = (None, np.zeros(n_cells))

    def rate_hz(self, stimulus: Stimulus, elapsed_s: float) -> Floats | float:
        """Firing above the resting rate, so long after the stimulus appeared."""
        if isinstance(stimulus, Grating):
            if stimulus is not self._last[0]:
                self._last = (stimulus, self._to_grating(stimulus))
            return self._last[1]
        if isinstance(stimulus, Movie) and elapsed_s < stimulus.length_s:
            features = 2**0.5 * np.sin(
                2 * np.pi * (self._movie_hz * elapsed_s + self._movie_phases)
            )
            return np.asarray(self.peak_hz * np.maximum(self._movie_weights @ features - 0.8, 0))
        if isinstance(stimulus, Bar) and elapsed_s < stimulus.sweep_s:
            return self._to_bar(stimulus, elapsed_s)
        return 0.0

    def truth(self) -> dict[str, NDArray[Any]]:
        """A table with a row for each cell."""
        return {
            "tuned": self.peak_hz > 0,
            "peak_rate_hz": self.peak_hz,
            "preferred_direction_deg": self.direction_deg,
            "concentration": self.concentration,
            "opposite_share": self.opposite,
            "preferred_spatial_frequency_cpd": self.spatial_cpd,
            "preferred_temporal_frequency_hz": self.temporal_hz,
            "azimuth_deg": self.field_deg[:, 0].copy(),
            "elevation_deg": self.field_deg[:, 1].copy(),
            "tuning_hz": np.stack([self._to_direction(d) for d in range(0, 360, 45)], axis=1),
        }

    def _to_direction(self, direction_deg: float) -> Floats:
        away = np.deg2rad(direction_deg - self.direction_deg)
        orientation = np.exp(self.concentration * (np.cos(2 * away) - 1))
        rate_hz: Floats = self.peak_hz * orientation * np.where(np.cos(away) < 0, self.opposite, 1)
        return rate_hz

    def _to_grating(self, grating: Grating) -> Floats:
        spatial = np.log2(max(grating.spatial_frequency_cpd, 1e-6) / self.spatial_cpd)
        temporal = np.log2(max(grating.temporal_frequency_hz, 0.125) / self.temporal_hz)
        match = grating.contrast * np.exp(-(spatial**2 + temporal**2) / (2 * FREQUENCY_OCTAVES**2))
        if grating.diameter_deg is not None:
            away_deg = np.hypot(*(self.field_deg - [grating.azimuth_deg, grating.elevation_deg]).T)
            match *= _overlap(away_deg - grating.diameter_deg / 2)
        rate_hz: Floats = match * self._to_direction(grating.direction_deg)
        return rate_hz

    def _to_bar(self, bar: Bar, elapsed_s: float) -> Floats:
        along = np.array([cos(radians(bar.direction_deg)), sin(radians(bar.direction_deg))])
        reach_deg = np.abs(along) @ self._half_field_deg + bar.width_deg / 2
        bar_deg = reach_deg * (2 * elapsed_s / bar.sweep_s - 1)
        away_deg = np.abs(self.field_deg @ along - bar_deg)
        return bar.contrast * self.peak_hz * _overlap(away_deg - bar.width_deg / 2)


def _overlap(outside_deg: Floats) -> Floats:
    """How much of a receptive field is covered by an edge that ends so far short of its centre."""
    return np.asarray((1 - np.tanh(0.85 * outside_deg / FIELD_DEG)) / 2)
