"""A lab's commands, timed as they are typed, start-up included: python benchmarks/lab.py"""

import os
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from rigloop.storage.tables import read_table, write_csv

SESSIONS = 10_000
ROWS = 1_000_000


def timed(work):
    """Wall and CPU seconds, child processes included where the system counts them."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def rigloop(*words):
    command = [sys.executable, "-m", "rigloop", *map(str, words)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))


def link_many(rehearsal, lab):
    files = sorted(rehearsal.glob("*/*/session.h5"))
    for number in range(SESSIONS):
        file = files[number % len(files)]
        folder = lab / file.parts[-3] / f"{file.parts[-2]}_{number}"
        folder.mkdir(parents=True)
        (folder / file.name).hardlink_to(file)


def measurements(folder):
    rehearsal, big, colony = folder / "rehearsal", folder / "big", folder / "colony"
    seconds = rigloop("study", "rehearse", "holebox-study", "--out", rehearsal)
    yield "Rehearse 640 sessions, report included", "30", seconds
    seconds = rigloop("study", "report", "--table-only", "--out", rehearsal)
    yield "Table of 640 sessions", "3", seconds
    (rehearsal / "index.sqlite").unlink()
    seconds = rigloop("study", "report", "--table-only", "--out", rehearsal)
    yield "The same with no index", "3", seconds
    yield "Table and page of 640 sessions", "", rigloop("study", "report", "--out", rehearsal)
    yield "What is due for 64 mice", "", rigloop("study", "--out", rehearsal)

    link_many(rehearsal, big)
    yield f"Index {SESSIONS:,} sessions from nothing", "", rigloop("sessions", "--out", big)
    yield f"List {SESSIONS:,} sessions", "1", rigloop("sessions", "--out", big)

    mice, weights = folder / "mice.csv", folder / "weights.csv"
    ids, days = [f"M{n}" for n in range(640)], [date(2024, 1, 1) + timedelta(n) for n in range(50)]
    write_csv(mice, ["id", "strain"], ([each, "C57BL/6"] for each in ids))
    write_csv(weights, ["id", "date", "weight"], ([m, day, 24.5] for m in ids for day in days))
    yield "Import 640 mice", "", rigloop("subjects", "import", mice, "--out", colony)
    seconds = rigloop("subjects", "import-weights", weights, "--out", colony)
    yield f"Import {len(ids) * len(days):,} weights", "", seconds
    yield "Allocate 640 mice", "", rigloop("study", "enrol", "holebox-study", "--out", colony)

    edges = folder / "edges.csv"
    write_csv(edges, ["time_s", "name", "value"], ([n / 8, "poke", n % 2] for n in range(ROWS)))
    seconds = timed(lambda: read_table(edges, {"time_s": []}).numbers("time_s"))
    yield f"Read a CSV of {ROWS:,} rows", "", seconds


if __name__ == "__main__":
    print("| Work | Goal (s) | Wall (s) | CPU (s) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for work, goal, (wall_s, cpu_s) in measurements(Path(scratch)):
            print(f"| {work} | {goal} | {wall_s:.2f} | {cpu_s:.2f} |", flush=True)
