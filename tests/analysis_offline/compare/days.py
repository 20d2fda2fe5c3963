"""Days of the virtual cortex, stepped directly: far quicker than a session, for many of them."""

from itertools import product

import numpy as np
import pandas as pd
from msgspec import to_builtins

from rigloop.analysis_offline.compare.responses import Imaged
from rigloop.analysis_online.centred import centred_activity
from rigloop.core.stimuli import Grating, Grey, Movie
from rigloop.models.cortex import VirtualCortex
from rigloop.models.cortex_tuning import Tuning

RATE_HZ = 8.32
TREATMENTS = {"none": {}, "gain": {"gain": 0.5}, "rotation": {"rotation_deg": 30}}
GRATINGS = [
    Grating(direction_deg=direction, spatial_frequency_cpd=spatial, temporal_frequency_hz=temporal)
    for direction, spatial, temporal in product(range(0, 360, 45), (0.02, 0.04), (0.5, 1))
]


def imaged(animal, seed, treatment="none", kind="grating", cells=60, repeats=10):
    rng = np.random.default_rng(seed)
    if kind == "grating":
        stimuli = [GRATINGS[k] for _ in range(repeats) for k in rng.permutation(len(GRATINGS))]
        before_s, shown_s, trial_s = 0.25, 0.5, 1
    else:
        stimuli, before_s, shown_s, trial_s = [Movie()] * repeats, 3, 30, 35
    tuning = Tuning(cells, animal, **TREATMENTS[treatment])
    cortex = VirtualCortex(tuning, RATE_HZ, seed)
    showings = []
    for trial, stimulus in enumerate(stimuli):
        on_s = trial * trial_s + before_s
        cortex.see(on_s, stimulus)
        cortex.see(on_s + shown_s, Grey())
        times = {"on_s": on_s, "off_s": on_s + shown_s, "running": False}
        showings.append(times | to_builtins(stimulus))
    time_s = np.arange(0, len(stimuli) * trial_s, 1 / RATE_HZ)
    traces = np.array([cortex.measure(cortex.step()) for _ in time_s])
    _, activity = centred_activity(traces[:, 0] - 0.7 * traces[:, 1], RATE_HZ)
    lengths_s = rng.exponential([20, 6], (len(stimuli) * trial_s, 2))  # resting, then running
    running = np.searchsorted(lengths_s.cumsum(), time_s) % 2 == 1
    for showing in showings:
        showing["running"] = running[int(showing["on_s"] * RATE_HZ)]
    y_px, x_px = 256 * tuning.place.T
    table = {"plane": 0, "roi": range(cells), "y_px": y_px, "x_px": x_px, "time_offset_s": 0.0}
    return Imaged(
        f"day {seed}",
        f"m{animal}",
        kind,
        time_s,
        activity,
        running,
        pd.DataFrame(table),
        None,
        pd.DataFrame(showings),
    )
