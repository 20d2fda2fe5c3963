"""The two sessions of `rigloop demo`, quickened so that a minute has something to show."""

import numpy as np

from rigloop.models.sarsa import HOLE, MOVES, PLACES

SEED = 15
"""With it the mouse on the treadmill both runs and rests in the first minute."""
STEPS_TO_THE_HOLE = (0, 1, 2, 1, 2, 3)
"""From each place of the model mouse's floor."""


def trained_mouse() -> list[list[float]]:
    """Its Q: wander in the dark; under the light, go to the hole and stay for the pellet."""
    nearness = np.array([-steps for steps in STEPS_TO_THE_HOLE] + [1] * (PLACES - HOLE), float)
    in_the_dark = np.where(MOVES >= HOLE, 0.05, 0.0)
    under_the_light = 0.6 + 0.4 * nearness[MOVES]
    under_the_light[HOLE + 3 :, 0] = -0.2  # By then it has the pellet, and it leaves.
    return list(np.vstack([in_the_dark, under_the_light]).round(2).tolist())


def demo_sessions(duration_s: float) -> dict[str, list[str]]:
    """By subject, the arguments of `rigloop run`."""
    holebox = {
        "duration_s": duration_s,
        "step_s": 0.2,
        "trial_probability": 0.12,
        "sim.q": trained_mouse(),
        "sim.alpha": 0.03,
        "sim.beta": 3,
    }
    gratings = {
        "duration_s": duration_s,
        "spatial_frequencies_cpd": [0.04],
        "temporal_frequencies_hz": [1],
        "repeats": int(duration_s / 8) + 1,
        "sim.cortex.render": "true",
        "sim.cortex.cells": 120,
        "sim.cortex.size_px": 192,
    }
    sessions = {"demo-box": ("holebox", holebox), "demo-cortex": ("gratings", gratings)}
    return {
        subject: [
            name,
            "--sim",
            f"--seed={SEED}",
            *(f"--set={key}={value}" for key, value in settings.items()),
        ]
        for subject, (name, settings) in sessions.items()
    }
