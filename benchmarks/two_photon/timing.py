"""One thread for everyone, one clock, and Markdown tables. Import it before numpy."""

import os
import sys
import time

for _pool in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

# Processor time leaves out other programs' turns, but Windows counts it in steps of 16 ms.
clock = time.perf_counter if sys.platform == "win32" else time.thread_time


def timed(function, inputs):
    """What `function` gives for each input, and how many milliseconds each took."""
    results, times_ms = [], []
    for each in inputs:
        began = clock()
        result = function(each)
        times_ms.append(1000 * (clock() - began))
        results.append(result)
    return results, times_ms


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(_shown, row)), "|")
    print()


def times(ratio):
    return f"{ratio:.{0 if ratio > 20 else 1}f}×"


def _shown(value):
    if isinstance(value, float):
        return f"{value:.3g}" if value < 100 else f"{value:,.0f}"
    return "–" if value is None else str(value)
