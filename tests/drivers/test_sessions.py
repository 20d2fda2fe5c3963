"""`rigloop run` through each driver, on the rig file that its page in the docs gives."""

import os
import re
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from rigloop.storage.session import open_session
from tests.drivers.fake_bpod import FakeBpod
from tests.drivers.fake_bpod_analog import FakeBpodAnalog
from tests.drivers.fake_firmata import FakeFirmata
from tests.drivers.pty_device import PtyDevice, wait_for
from tests.drivers.simulated_arduino import SimulatedArduino

ROOT = Path(__file__).parents[2]
IMPORTS = "from rigloop import DigitalIn, DigitalOut, Dispenser, Task, after, state, when\n"
ONE_TRIAL = """
class OneTrial(Task):
    poke: DigitalIn
    light: DigitalOut
    pellet: Dispenser
    duration_s: float = 60

    @state
    def cue(self):
        self.light.hold()
        return when(self.poke.onset, self.reward)

    @state
    def reward(self):
        self.pellet.deliver()
        return after(1, self.finish)
"""
RECORD = """
class Record(Task):
    duration_s: float = 2

    @state
    def wait(self):
        return after(60, self.wait)
"""


def example(page, language):
    text = (ROOT / "docs" / "drivers" / f"{page}.md").read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def documented_rig(page, device):
    return re.sub(r'"COM\d"', f'"{device.port}"', example(page, "toml"))


@contextmanager
def session_running(folder, task, rig):
    """Modules in `folder` can be imported. Leaving the block waits for the session's end."""
    (folder / "task.py").write_text(IMPORTS + task)
    (folder / "rig.toml").write_text(rig)
    command = [sys.executable, "-m", "rigloop", "run", "task.py", "--rig", "rig.toml"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [folder, ROOT]))}
    with subprocess.Popen([*command, "--subject", "m1"], cwd=folder, env=environment) as process:
        try:
            yield
            assert process.wait(90) == 0
        finally:
            process.kill()


def saved(folder):
    (path,) = folder.rglob("session.h5")
    return open_session(path)


def assert_one_trial(session):
    """The poke's place among the outputs is left open: on a busy PC, simavr's clock runs slow."""
    events = list(session.events())
    outputs = [(event.name, event.value) for event in events if event.kind == "output"]
    assert outputs == [("light", 1), ("light", 0), ("pellet", 1), ("pellet", 0)]
    assert [event.name for event in events if event.kind == "input" and event.value] == ["poke"]
    assert (session.status, session.simulated) == ("complete", False)


def wheel(time_s):
    """An MAE3 under a mouse that runs at 50 cm/s."""
    return time_s * 50 / 62.8 % 1 * 5


def test_stock_firmata_with_a_treadmill(tmp_path):
    with FakeFirmata() as uno:
        uno.set_volts(0, wheel)
        with session_running(tmp_path, ONE_TRIAL, documented_rig("firmata", uno)):
            wait_for(lambda: uno.level(8), within_s=90)
            uno.set_input(2, False)
    assert [change[1:] for change in uno.changes] == [(8, 1), (8, 0), (9, 1), (9, 0)]
    with saved(tmp_path) as session:
        assert_one_trial(session)
        samples = len(session.table("analog/treadmill")["volts"])
        assert session.measures["distance_cm"] == pytest.approx(samples / 500 * 50, abs=5)


def test_own_firmware_times_an_active_low_dispenser(tmp_path):
    with SimulatedArduino() as uno:
        with session_running(tmp_path, ONE_TRIAL, documented_rig("firmware", uno)):
            wait_for(lambda: uno.level(8), within_s=90)
            uno.set_input(2, False)
        assert uno.driven == {8: False, 9: True}
    assert [change.high for change in uno.changes if change.pin == 9] == [True, False, True]
    with saved(tmp_path) as session:
        assert_one_trial(session)


def test_bpod(tmp_path):
    with FakeBpod() as bpod, session_running(tmp_path, ONE_TRIAL, documented_rig("bpod", bpod)):
        wait_for(lambda: bpod.level("port1"), within_s=90)
        bpod.set_input("port1", True)
    expected = [("port1", 1), ("port1", 0), ("bnc1", 1), ("bnc1", 0)]
    assert [change[1:] for change in bpod.changes] == expected
    with saved(tmp_path) as session:
        assert_one_trial(session)


def test_bpod_analog_gives_the_running_speed(tmp_path):
    with FakeBpodAnalog() as module:
        module.set_volts(1, wheel)
        module.set_volts(2, 1.5)
        with session_running(tmp_path, RECORD, documented_rig("bpod-analog", module)):
            pass
    with saved(tmp_path) as session:
        assert np.nanmedian(session.table("running")["speed_cm_s"]) == pytest.approx(50, rel=0.02)
        assert session.table("analog/breathing")["volts"] == pytest.approx(1.5, abs=0.001)


CARD_WITH_A_MOUSE = """
import threading, time
from tests.drivers.fake_daqmx import FakeDaqmx

def mouse(card):
    card.set_input("port0/line0", True)
    while not card.level("port0/line1"):
        time.sleep(0.01)
    card.set_input("port0/line0", False)
    time.sleep(0.2)
    card.counts |= {"ctr0": -2048, "ctr1": 30}

threading.Thread(target=mouse, args=[FakeDaqmx().__enter__()], daemon=True).start()
"""


def test_nidaq_with_a_quadrature_treadmill(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CARD_WITH_A_MOUSE)
    with session_running(tmp_path, ONE_TRIAL, example("nidaq", "toml")):
        pass
    with saved(tmp_path) as session:
        assert_one_trial(session)
        assert session.measures["distance_cm"] == pytest.approx(-62.8 / 2)
        assert session.table("analog/frames")["counts"][-1] == 30


class Lickometer(PtyDevice):
    touched = False

    def serve(self):
        while True:
            if (letter := chr((yield))) == "?":
                self.send(b"%d" % self.touched)
            else:
                self.drive("out", letter == "H")


LICK = """
class Lick(Task):
    lick: DigitalIn
    out: DigitalOut
    duration_s: float = 60

    @state
    def wait(self):
        self.out.hold()
        return when(self.lick.onset, self.finish)
"""


def test_the_documented_driver_is_found_by_its_entry_point(tmp_path):
    (tmp_path / "rigloop_lickometer.py").write_text(example("writing", "python"))
    project = tomllib.loads(example("writing", "toml"))["project"]
    (installed := tmp_path / "rigloop_lickometer-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    ((group, points),) = project["entry-points"].items()
    (installed / "entry_points.txt").write_text(f"[{group}]\nlickometer = {points['lickometer']}\n")
    with Lickometer() as device:
        rig = f"""
            devices.spout = {{ driver = "lickometer", port = "{device.port}" }}
            ports.lick = {{ device = "spout", pin = "lick" }}
            ports.out = {{ device = "spout", pin = "out" }}
        """
        with session_running(tmp_path, LICK, rig):
            wait_for(lambda: device.level("out"), within_s=90)
            device.touched = True
    assert [change.high for change in device.changes] == [True, False]
