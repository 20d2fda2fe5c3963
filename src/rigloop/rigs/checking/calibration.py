"""Turns a calibration's measurements into the keys of a rig file."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.analysis_online.treadmill import Treadmill
from rigloop.configs.wiring import TreadmillWire
from rigloop.core.errors import BadInput

LEAST_SPAN_V = 1.0


def valve_keys(weighings: Sequence[tuple[float, float]], pulses: int) -> str:
    """From (seconds open, grams of water that `pulses` such openings gave)."""
    points = ", ".join(
        f"{{ open_s = {open_s:.4g}, volume_ul = {grams * 1000 / pulses:.4g} }}"
        for open_s, grams in weighings
    )
    return f"calibration = [{points}], calibrated_on = {date.today()}"


def treadmill_keys(wire: TreadmillWire, samples: NDArray[Any], turns: int, moved_cm: float) -> str:
    """From the samples of `turns` whole turns forward, which moved the belt by `moved_cm`."""
    keys: dict[str, float] = {"cm_per_turn": moved_cm / turns}
    if wire.encoder == "quadrature":
        seen = float(samples[-1] - samples[0])
        keys["counts_per_turn"] = round(abs(seen) / turns)
    else:
        low, high = np.percentile(samples, [0.05, 99.95])
        if high - low < LEAST_SPAN_V:
            raise BadInput(
                f"The signal stayed between {low:.2f} and {high:.2f} V. Check the cable."
            )
        keys |= {"min_v": max(0, low), "max_v": high}
        encoder = Treadmill(moved_cm / turns, wire.rate_hz, min_v=low, max_v=high)
        seen = encoder.update(samples)[-1] / moved_cm * turns
        if abs(abs(seen) - turns) > 0.5:
            raise BadInput(
                f"The encoder saw {abs(seen):.1f} turns, not {turns}. Try again, slowly."
            )
    if not seen:
        raise BadInput("The encoder counted nothing. Check the cable.")
    numbers = ", ".join(f"{key} = {value:.6g}" for key, value in keys.items())
    return f"{numbers}, reverse = {str(bool(seen < 0)).lower()}"
