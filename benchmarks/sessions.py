"""The engine, rehearsals and the commands round them, on usual and on long sessions."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from rigloop.configs.experiment import Layer
from rigloop.core.events import Event
from rigloop.rigs.fast import run_fast
from rigloop.rigs.planning import make_plan

RIGLOOP = Path(sys.executable).with_name("rigloop")


def plan(**settings):
    return make_plan("holebox", "m1", simulated=True, fast=True, layers=[Layer("", settings)])


def decision_us():
    """A response poke, which changes the state and starts a pellet, and the nose leaving."""
    engine = plan(trial_probability=1, duration_s=1e6).make_engine()
    engine.feed(Event(0, "start", "start", {}))
    took_ns = []
    for index in range(1, 20_000):
        edge = Event(index * 4_000_000_000, "input", "poke", index % 2)
        engine.advance(edge.time_ns)
        began_ns = time.perf_counter_ns()
        engine.feed(edge)
        took_ns.append(time.perf_counter_ns() - began_ns)
    return median(took_ns[::2]) / 1000


def timed(work, repeats):
    took_s = []
    for _ in range(repeats):
        began_s = time.perf_counter()
        work()
        took_s.append(time.perf_counter() - began_s)
    return median(took_s)


def command(label, words, repeats=3):
    """Prints its row, and returns its last line of output."""
    lines, peaks_mb = [], []

    def run():
        process = subprocess.Popen([RIGLOOP, *words.split()], stdout=subprocess.PIPE, text=True)
        lines.extend(process.stdout.read().splitlines())
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, words
        peaks_mb.append(usage.ru_maxrss / 1024)

    print(f"| {label} | {timed(run, repeats):.2f} s | {max(peaks_mb):.0f} MB |")
    return lines[-1]


def main(out):
    print("| What | Median | Peak memory |\n|---|---|---|")
    command("`rigloop --help`", "--help")
    command("`rigloop list`", "list")
    fast = f"--sim --fast --subject m1 --out {out}"
    for duration_s, repeats in ((500, 3), (40_000, 1), (86_400, 1)):
        words = f"run holebox {fast} --set duration_s={duration_s}"
        folder = command(f"`run holebox --fast`, {duration_s:,} s", words, repeats)
        if duration_s < 86_400:
            command("… its `report --json`", f"report {folder} --json")
            command("… its `replay`", f"replay {folder}")
            command("… its `export --csv`", f"export {folder} --csv {folder}/csv")
    command("`run gratings --fast`, 640 s, 300 cells", f"run gratings {fast}")
    command("… ten times as long", f"run gratings {fast} --set repeats=200", 1)
    in_python_s = timed(lambda: run_fast(plan(), out), 9)
    print(f"| A 500 s hole-box rehearsal in Python | {in_python_s:.3f} s | |")
    print(f"| Engine, from a poke to the decision | {decision_us():.1f} µs | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
