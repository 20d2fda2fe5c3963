"""A long live imaging session with the monitor watching: memory, loss and drift."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
from rich.progress import track

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.rigs.sessions import RIGLOOP, report, started

CELLS, RATE_HZ, SAMPLES = 1000, 30, 30


def soak(duration_s, out):
    settings = [f"repeats={duration_s}", f"duration_s={duration_s}", f"sim.cortex.cells={CELLS}"]
    settings.append(f"sim.cortex.rate_hz={RATE_HZ}")
    words = ["gratings", "--sim", "--out", out, *(f"--set={each}" for each in settings)]
    monitor = subprocess.Popen([*RIGLOOP, "monitor", "--port", "0"], stdout=subprocess.DEVNULL)
    try:
        with started(*words, stderr=subprocess.DEVNULL) as (process, entry):
            pids = {**entry.pids, "monitor": monitor.pid}
            memory_mb = {name: [] for name in pids}
            for _ in track(range(SAMPLES), "Running", transient=True):
                time.sleep((duration_s - 5) / SAMPLES)
                for name, pid in pids.items():
                    memory_mb[name].append(psutil.Process(pid).memory_info().rss / 1e6)
            process.wait()
    finally:
        monitor.kill()
    print("| Process | MB a fifth of the way in | Half way | At the end |\n|---|---|---|---|")
    for name, sizes in memory_mb.items():
        print(
            f"| {name} | {sizes[SAMPLES // 5]:.0f} | {sizes[SAMPLES // 2]:.0f} | {sizes[-1]:.0f} |"
        )
    with h5py.File(Path(entry.folder) / "session.h5") as file:
        frames, samples = len(file["imaging/dff"]), len(file["analog/treadmill/time_s"])
        onsets_s = file["trials/stimulus_on_s"][:]
    drift_ms = 1000 * np.abs(onsets_s - np.arange(len(onsets_s)) - 0.25).max()
    print(f"\nFrames: {frames:,} of {duration_s * RATE_HZ:,}.")
    print(f"Treadmill samples: {samples:,} of {duration_s * 1000:,}.")
    print(f"Worst error of {len(onsets_s):,} stimulus onsets: {drift_ms:.1f} ms.")
    print(f"Warnings: {report(entry.folder)['warnings']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RIGLOOP_HOME"] = scratch
        soak(60 * parser.parse_args().minutes, scratch)
