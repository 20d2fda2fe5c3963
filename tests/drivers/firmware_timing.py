"""The firmware's stamps and pulses against the simulator's own clock, under a heavy load."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from rigloop.drivers.clocks import DeviceClock
from tests.drivers.harness import make, running, wire
from tests.drivers.pty_device import wait_for
from tests.drivers.simulated_arduino import SimulatedArduino

TWO_ANALOG = {"a": wire("analog", "A0"), "b": wire("analog", "A1")}
INPUT_PINS = {"square": 2, "noise1": 3, "noise2": 10}
PULSES_US = {9: 33_333, 8: 1000}


@contextmanager
def board_time():
    """The driver gives the board's own stamps, as the PC's clock does not keep simulated time."""
    with patch.object(DeviceClock, "to_pc", lambda self, device_ns: device_ns):
        yield


def load(arduino, pins, duration_s):
    """pyControl's high load: a 51 Hz square wave, and 200 Hz Poisson edges on the other pins."""
    rng = np.random.default_rng(1)
    edges = []
    for pin in pins:
        gaps_us = 200 + rng.exponential(4800, round(200 * duration_s))
        if pin == pins[0]:
            gaps_us = np.full(round(102 * duration_s), 1e6 / 102)
        times_us = arduino.now_us + 500_000 + np.cumsum(gaps_us)
        edges += [(time_us, pin, index % 2 == 0) for index, time_us in enumerate(times_us)]
    return sorted(edges)


@board_time()
def timing_errors_us(duration_s, pulses):
    """The error of each edge's stamp, and of each pulse's length."""
    wires = {port: wire("input", pin) for port, pin in INPUT_PINS.items()}
    wires |= {f"out{pin}": wire("output", pin) for pin in PULSES_US} | TWO_ANALOG
    with SimulatedArduino() as uno, running(make("firmata", {"port": uno.port}, **wires)) as run:
        wait_for(lambda: len(uno.driven) == 2)
        uno.plan(edges := load(uno, list(INPUT_PINS.values()), duration_s))
        wait_for(lambda: uno.inputs)
        for count in range(1, pulses + 1):
            for pin, length_us in PULSES_US.items():
                run.write(f"out{pin}", True, length_us * 1000)
            wait_for(lambda count=count: len(uno.changes) == 2 + 4 * count)
        wait_for(lambda: len(uno.inputs) == len(edges))
        heard = run.edges(len(edges))
        assert run.troubles() == []
    stamp_errors_us, pulse_errors_us = [], []
    for port, pin in INPUT_PINS.items():
        true = [edge for edge in uno.inputs if edge.pin == pin]
        for edge, stamped in zip(true, [edge for edge in heard if edge.port == port], strict=True):
            assert stamped.high == edge.high
            stamp_errors_us.append((stamped.time_ns - edge.time_ns) / 1000 + uno.clock_began_us)
    for pin, length_us in PULSES_US.items():
        times_us = [change.time_ns / 1000 for change in uno.changes if change.pin == pin][1:]
        pulse_errors_us.extend(np.diff(times_us)[::2] - length_us)
    return stamp_errors_us, pulse_errors_us
