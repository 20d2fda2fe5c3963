"""Measures a screen's refresh, and finds out whether flips really wait for it."""

from collections.abc import Callable

import numpy as np

from rigloop.core.time import SECOND

FASTEST_HZ = 520
ON_TIME = 0.12
"""How far, in periods, a flip may lie from a refresh."""


def measure_period_ns(flip: Callable[[], int], sleep_s: Callable[[float], None]) -> float | None:
    """None if there is no vertical sync. `flip` shows the same picture again, and returns when."""
    stamps = [flip() for _ in range(90)][20:]  # A new window's first flips are irregular.
    rough_ns = float(np.median(np.diff(stamps)))
    # Slow drawing can look like a steady refresh. But a real one also takes up a pause before
    # the flip, whereas a screen with no sync, or a variable refresh, just flips that much later.
    pauses = np.linspace(0.3, 0.6, 40)
    for pause in pauses:
        sleep_s(pause * rough_ns / SECOND)
        stamps.append(flip())
    periods = np.diff(stamps) / max(rough_ns, 1)
    whole = np.rint(periods)
    on_time = np.abs(periods - whole) < ON_TIME
    if rough_ns < SECOND / FASTEST_HZ or on_time[-len(pauses) :].mean() < 0.7:
        return None
    # The median over long spans ignores a stamp that came late.
    counts = np.concatenate([[0], np.cumsum(whole)])
    span = len(stamps) // 2
    elapsed_ns = np.subtract(stamps[span:], stamps[:-span])
    return float(np.median(elapsed_ns / (counts[span:] - counts[:-span])))
