"""What every `Board` promises, checked on each driver against its device's stand-in."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

from rigloop.core.errors import BadInput, DeviceError
from rigloop.drivers.board import Edge
from rigloop.drivers.simulated import SimulatedBoard
from tests.drivers.fake_bpod import FakeBpod
from tests.drivers.fake_bpod_analog import FakeBpodAnalog
from tests.drivers.fake_daqmx import FakeDaqmx
from tests.drivers.fake_firmata import FakeFirmata
from tests.drivers.harness import make, running, wire
from tests.drivers.pty_device import wait_for
from tests.drivers.simulated_arduino import SimulatedArduino


class TwinPins:
    """Gives the simulated twin the face of the other stand-ins. Its pins are its ports' names."""

    changes = ()

    def __init__(self):
        self.board, self._early = None, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def attach(self, wires):
        self.board = SimulatedBoard("board", None, wires)
        self.board.levels |= dict(self._early)
        return self.board

    def set_input(self, pin, high):
        if self.board:
            self.board.drive(Edge(pin, high, time.perf_counter_ns()))
        else:
            self._early.append((pin, high))

    def level(self, pin):
        return self.board.levels[pin]

    def unplug(self):
        self.board.plugged_in = False


@dataclass
class Kind:
    driver: str | None
    device: Callable
    inputs: tuple = ()
    outputs: tuple = ()
    analog: dict = field(default_factory=dict)
    """Each pin as the rig file names it, and as the device does."""
    active_low_outputs: bool = False

    def wires(self):
        wires = {f"in{n}": wire("input", pin) for n, pin in enumerate(self.inputs)}
        for n, pin in enumerate(self.outputs):
            wires[f"out{n}"] = wire("output", pin, active="high" if self.on(n) else "low")
        for n, pin in enumerate(self.analog):
            wires[f"volts{n}"] = wire("analog", pin, rate_hz=200)
        return wires

    def on(self, output):
        return not (output and self.active_low_outputs)

    def board(self, device, wires=None):
        wires = self.wires() if wires is None else wires
        if self.driver is None:
            return device.attach(wires)
        return make(self.driver, {} if self.driver == "nidaq" else {"port": device.port}, **wires)

    def are_on(self, device):
        return [device.level(pin) == self.on(n) for n, pin in enumerate(self.outputs)]


ARDUINO = (2, 10), (7, 8), {"A3": 3, "A0": 0}
CARD = ("port0/line3", "port0/line1"), ("port1/line2", "port1/line0"), {"ai3": "ai3", "ai0": "ai0"}
BPOD = ("port2", "bnc1"), ("port2", "valve3")
KINDS = {
    "firmata-2.5": Kind("firmata", FakeFirmata, *ARDUINO),
    "firmata-2.4": Kind("firmata", lambda: FakeFirmata(version=(2, 4)), *ARDUINO),
    "own-firmware": Kind("firmata", SimulatedArduino, *ARDUINO, active_low_outputs=True),
    "nidaq": Kind("nidaq", FakeDaqmx, *CARD, active_low_outputs=True),
    "nidaq-polled": Kind("nidaq", lambda: FakeDaqmx(modern=False), *CARD, active_low_outputs=True),
    "bpod": Kind("bpod", FakeBpod, *BPOD),
    "bpod-analog": Kind("bpod-analog", FakeBpodAnalog, analog={5: 5, 2: 2}),
    "twin": Kind(None, TwinPins, ("in0", "in1"), ("out0", "out1"), active_low_outputs=True),
}


def each(has=lambda kind: True, names=KINDS):
    kinds = {name: KINDS[name] for name in names if has(KINDS[name])}
    return pytest.mark.parametrize("kind", kinds.values(), ids=kinds)


@pytest.fixture
def device(kind):
    with kind.device() as device:
        yield device


@each(lambda kind: kind.inputs)
def test_the_first_levels_are_given_and_then_each_change_once_with_its_time(kind, device):
    device.set_input(kind.inputs[0], True)
    device.set_input(kind.inputs[1], False)
    began_ns = time.perf_counter_ns()
    script = [(0, False), (1, True), (0, True), (1, False)]
    with running(kind.board(device)) as run:
        assert run.levels == {"in0": True, "in1": False}
        for count, (n, high) in enumerate(script, 1):
            time.sleep(0.01)
            device.set_input(kind.inputs[n], high)
            edges = run.edges(count)
    assert [(edge.port, edge.high) for edge in edges] == [(f"in{n}", high) for n, high in script]
    times_ns = [began_ns, *(edge.time_ns for edge in edges), time.perf_counter_ns()]
    assert times_ns == sorted(times_ns)


@each(lambda kind: kind.outputs)
def test_outputs_start_idle_change_one_at_a_time_and_end_idle(kind, device):
    with running(kind.board(device)) as run:
        wait_for(lambda: kind.are_on(device) == [False, False])
        assert not [c for c in device.changes if c.high == kind.on(kind.outputs.index(c.pin))]
        for n, on, expected in (
            (0, True, [True, False]),
            (1, True, [True, True]),
            (0, False, [False, True]),
        ):
            run.write(f"out{n}", on == kind.on(n))
            wait_for(lambda expected=expected: kind.are_on(device) == expected)
    wait_for(lambda: kind.are_on(device) == [False, False])


@each(lambda kind: kind.driver and kind.outputs)
def test_the_supervisor_idles_the_outputs_of_a_dead_controller(kind, device):
    with running(kind.board(device)) as run:
        run.write("out0", kind.on(0))
        run.write("out1", kind.on(1), 60 * 10**9)
        wait_for(lambda: kind.are_on(device) == [True, True])
        run.stop()
        if kind.driver == "nidaq":
            device.kill_process()
            kind.board(device).make_safe(None)
            assert kind.are_on(device) == [False, False]
            return
        handle = os.dup(run.board.handle)
        changes = len(device.changes)
        kind.board(device).make_safe(handle)
        os.close(handle)
        wait_for(lambda: kind.are_on(device) == [False, False])
        assert len(device.changes) == changes + 2


@each(lambda kind: kind.analog)
def test_each_analog_input_gives_its_own_volts_with_times_that_never_go_back(kind, device):
    for pin, volts in zip(kind.analog.values(), (1.25, 4.0), strict=True):
        device.set_volts(pin, volts)
    with running(kind.board(device)) as run:
        for port, expected_v in (("volts0", 1.25), ("volts1", 4.0)):
            volts, times_ns = run.samples(port, 30)
            assert volts == pytest.approx(expected_v, abs=0.006)
            assert times_ns.dtype == np.int64
            assert (np.diff(times_ns) >= 0).all()
            assert 0 < time.perf_counter_ns() - times_ns[0] < 60 * 10**9


@each()
def test_a_pulled_cable_is_an_error_that_names_the_device(kind, device):
    with running(kind.board(device)) as run:
        device.unplug()
        error = wait_for(lambda: run.error)
    assert isinstance(error, DeviceError)
    assert "'board'" in str(error)
    assert ("cable" if kind.driver else "unplugged") in str(error)


@each(names=["firmata-2.5", "nidaq", "bpod", "bpod-analog"])
def test_a_device_that_hangs_is_an_error(kind, device):
    with running(kind.board(device)) as run:
        device.frozen = True
        error = wait_for(lambda: run.error)
    assert isinstance(error, DeviceError)
    assert "stopped" in str(error)


@each(names=["firmata-2.5", "own-firmware", "nidaq", "bpod"])
def test_a_quiet_device_is_not_taken_for_a_dead_one(kind, device):
    digital = {port: wire for port, wire in kind.wires().items() if wire.kind != "analog"}
    with running(kind.board(device, digital)) as run:
        time.sleep(1.6)
        assert run.error is None
        assert run.readings == []


@each(lambda kind: kind.driver)
def test_a_second_program_is_refused_and_does_not_disturb_the_first(kind, device):
    with running(kind.board(device)) as run:
        if kind.outputs:
            run.write("out0", True)
        second = kind.board(device)
        with pytest.raises(DeviceError, match=r"busy.*other session"):
            second.open()
        second.close()
        time.sleep(0.05)
        assert run.error is None
        if kind.outputs:
            wait_for(lambda: kind.are_on(device) == [True, False])


@each(lambda kind: kind.driver)
def test_wrong_wiring_is_refused_before_the_device_is_touched(kind):
    unplugged = type("Unplugged", (), {"port": "/dev/no-such-port"})
    port, right = next(iter(kind.wires().items()))
    with pytest.raises(BadInput, match=rf"ports\.{port}: .*'X9'"):
        kind.board(unplugged, {port: wire(right.kind, "X9")})
    with pytest.raises(BadInput, match=r"ports\.a and ports\.b are both on pin"):
        kind.board(unplugged, {"a": right, "b": right})
    kind.board(unplugged).close()
