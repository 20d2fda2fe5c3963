"""The drivers' CPU cost, the treadmill beside numpy.unwrap, and the firmware under simavr."""

import sys
import threading
import time
from pathlib import Path

import numpy as np

from rigloop.analysis_online.treadmill import Treadmill

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.drivers.fake_firmata import FakeFirmata
from tests.drivers.firmware_timing import timing_errors_us
from tests.drivers.harness import make, wire


def firmata_edges_per_s(count=400_000):
    """Through pyserial and a pty, in the reading thread's CPU time."""
    with FakeFirmata() as uno:
        board = make("firmata", {"port": uno.port}, poke=wire("input", 2))
        board.open()
        flood = memoryview(bytes([0x90, 4, 0, 0x90, 0, 0]) * (count // 2))
        threading.Thread(target=uno.send, args=[flood]).start()
        began_s, heard = time.thread_time(), 0
        while heard < count:
            heard += len(board.read())
        spent_s = time.thread_time() - began_s
        board.close()
    return count / spent_s


def treadmill_rows():
    """Ten minutes at 1 kHz and 30 cm/s, with a sample caught on the way at every wrap."""
    true_cm = np.arange(600_000) * 0.03
    volts = true_cm / 62.8 % 1 * 5
    wraps = np.flatnonzero(np.diff(volts) < 0) + 1
    volts[wraps] = np.random.default_rng(0).uniform(0, 5, len(wraps))
    jobs = {
        "Treadmill, whole recording": lambda: Treadmill(62.8, 1000).update(volts),
        "Treadmill, 20 ms blocks": lambda: np.concatenate(
            list(map(Treadmill(62.8, 1000).update, volts.reshape(-1, 20)))
        ),
        "numpy.unwrap, whole recording": lambda: np.unwrap(volts, period=5) * (62.8 / 5),
    }
    spent_s = {name: [] for name in jobs}
    errors_cm = {}
    for _ in range(5):
        for name, job in jobs.items():
            began_s = time.process_time()
            position_cm = job()
            spent_s[name].append(time.process_time() - began_s)
            errors_cm[name] = abs(position_cm[-1] - true_cm[-1])
    for name in jobs:
        each_ns = np.median(spent_s[name]) / len(volts) * 1e9
        yield name, f"{each_ns:,.0f} ns a sample; ends {errors_cm[name]:.0f} cm out"


def firmware_rows():
    names = "Firmware: error of an edge's stamp", "Firmware: error of a pulse's length"
    for name, errors_us in zip(names, timing_errors_us(duration_s=10, pulses=250), strict=True):
        median, worst = np.percentile(np.abs(errors_us), [50, 100])
        yield name, f"median {median:.0f} µs, worst {worst:.0f} µs, of {len(errors_us):,}"


def main():
    print("| Job | Result |\n|---|---|")
    print(f"| Firmata driver | {round(firmata_edges_per_s(), -4):,.0f} edges a CPU second |")
    for name, result in (*treadmill_rows(), *firmware_rows()):
        print(f"| {name} | {result} |")


if __name__ == "__main__":
    main()
