"""A mouse that runs and rests on the treadmill."""

import numpy as np
from numpy.typing import NDArray

MEAN_REST_S = 20.0
MEAN_RUN_S = 5.0
SPEEDS_CM_S = (5.0, 25.0)


class Runner:
    """Rests and bouts of exponential length, each bout at a speed of its own. It starts at rest."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._times_s = [0.0]
        self._positions_cm = [0.0]

    def position_cm(self, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        """At rising times, none before those of the last call."""
        while self._times_s[-1] <= times_s[-1]:
            rest_s, run_s = self._rng.exponential([MEAN_REST_S, MEAN_RUN_S])
            time_s, position_cm = self._times_s[-1], self._positions_cm[-1]
            self._times_s += [time_s + rest_s, time_s + rest_s + run_s]
            self._positions_cm += [
                position_cm,
                position_cm + run_s * self._rng.uniform(*SPEEDS_CM_S),
            ]
        while self._times_s[1] < times_s[0]:
            del self._times_s[0], self._positions_cm[0]
        return np.interp(times_s, self._times_s, self._positions_cm)
