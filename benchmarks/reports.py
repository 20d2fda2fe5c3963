"""How long a session's report and exports take, as commands, and the memory that they need."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import psutil

SESSIONS = {
    "Hole-box, 500 s": ["holebox"],
    "Operant, 8 h": [
        *("variable-interval", "--set", "duration_s=28800", "--set", "max_rewards=10000")
    ],
    "Gratings, 160 s, 300 cells": ["gratings", "--set", "repeats=5"],
}
TIMES_LONGER = 100


def rigloop(*words):
    """Its last line, its seconds on the clock and on the CPU, and its peak memory in MB."""
    began_s, peak, cpu_s = time.perf_counter(), 0, 0.0
    command = [sys.executable, "-m", "rigloop", *map(str, words)]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as run:
        while run.status() != psutil.STATUS_ZOMBIE and run.poll() is None:
            peak, cpu_s = max(peak, run.memory_info().rss), sum(run.cpu_times()[:2])
            time.sleep(0.02)
        last = run.stdout.read().splitlines()[-1]
    return last, time.perf_counter() - began_s, cpu_s, peak / 1e6


def lengthened(session, folder):
    """A copy whose traces are repeated, in the chunks that a long session has."""
    shutil.copytree(session, folder)
    with h5py.File(folder / "session.h5", "r+") as file:
        for name in (
            "time_s",
            "f",
            "neuropil",
            "dff",
            "dff_centred",
            "activity_centred",
            "pca/scores",
        ):
            short = file["imaging"].pop(name)[:]
            shape = (TIMES_LONGER * len(short), *short.shape[1:])
            chunks = (512, *np.minimum(short.shape[1:], 128).astype(int))
            long = file["imaging"].create_dataset(name, shape, short.dtype, chunks=chunks)
            for n in range(TIMES_LONGER):
                long[n * len(short) : (n + 1) * len(short)] = short + 160 * n * (name == "time_s")
    return folder


def main():
    print(
        "| Session | File | `report` (CPU) | `report --json` | `export --nwb` | Its peak memory |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        common = ["--subject", "m", "--sim", "--fast", "--seed", 1, "--out", out]
        folders = {
            name: Path(rigloop("run", *words, *common)[0]) for name, words in SESSIONS.items()
        }
        longer = lengthened(list(folders.values())[-1], out / "longer")
        folders[f"The same, with traces {TIMES_LONGER} times as long"] = longer
        for index, (name, folder) in enumerate(folders.items()):
            _, page_s, page_cpu_s, _ = rigloop("report", folder)
            _, json_s, _, _ = rigloop("report", folder, "--json")
            _, nwb_s, _, nwb_mb = rigloop("export", folder, "--nwb", out / f"{index}.nwb")
            size_mb = (folder / "session.h5").stat().st_size / 1e6
            print(
                f"| {name} | {size_mb:.1f} MB | {page_s:.1f} s ({page_cpu_s:.1f} s) "
                f"| {json_s:.2f} s | {nwb_s:.1f} s | {nwb_mb:.0f} MB |"
            )


if __name__ == "__main__":
    main()
