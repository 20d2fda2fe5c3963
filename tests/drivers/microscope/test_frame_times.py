"""A scanner whose clock runs 80 ppm fast, and whose frames arrive late and in batches."""

import numpy as np
import pytest

from rigloop.core.events import Event
from rigloop.core.imaging import Frame, Scan
from rigloop.core.time import ns
from rigloop.drivers.microscope.interface import MicroscopeSettings
from rigloop.drivers.microscope.timekeeper import Timekeeper

SCAN = Scan(30.0, shape=(8, 8))
CLOCK, TRIGGER = {"frame_clock": "clock"}, {"trigger": "start"}


def acquire(wires, start_s, n=900, delay_s=0.004, focus_s=(), missed=(), lost=(), end_s=None):
    """Returns each frame's error and stated uncertainty, the time source, and the warnings."""
    stamps_s = np.arange(n) / 30
    true_s = start_s + stamps_s / (1 + 80e-6)
    whole_s = true_s + 1 / 30 + delay_s
    arrivals_s = np.maximum(np.ceil(whole_s / 0.11) * 0.11, 0)
    edges_s = [*focus_s, *np.delete(true_s, list(missed))] if "frame_clock" in wires else []
    happenings = [(t, Event(ns(t), "input", "clock", 1)) for t in edges_s if t >= 0]
    happenings += [(0.001, Event(0, "output", "start", 1, real_ns=ns(0.001)))]
    kept = np.delete(np.arange(n), list(lost))
    happenings += [(arrivals_s[k], Frame(k + 1, stamps_s[k], None)) for k in kept.tolist()]
    keeper, waiting, times, warnings = Timekeeper(MicroscopeSettings(**wires)), [], [], []
    for time_s, what in sorted(happenings, key=lambda each: each[0]):
        if isinstance(what, Event):
            keeper.notice(what)
        else:
            keeper.arrived(what, SCAN, ns(time_s))
            waiting.append(what)
        while waiting and keeper.is_settled(ns(time_s)):
            times.append(keeper.time_of(waiting.pop(0), SCAN))
        warnings += keeper.check(ns(time_s))
    warnings += keeper.finish(ns(end_s or time_s))
    time_s, uncertainty_s, _ = np.array(times).T
    assert (np.diff(time_s) > 0).all()
    return time_s - true_s[kept], uncertainty_s, keeper.source, {w.name: w.value for w in warnings}


@pytest.mark.parametrize("delay_s", [0.004, 0.5])
def test_triggered_frames_take_the_times_of_their_own_edges(delay_s):
    error_s, uncertainty_s, source, warnings = acquire(CLOCK | TRIGGER, 0.003, delay_s=delay_s)
    assert np.abs(error_s).max() < 1e-8
    assert uncertainty_s.max() < 1e-4
    assert (source, warnings) == ("frame clock", {})


def test_edges_from_focus_are_left_out():
    focus_s = np.arange(0.01, 2, 1 / 30)
    error_s, _, _, warnings = acquire(CLOCK, 2.5, delay_s=0.2, focus_s=focus_s)
    assert np.abs(error_s).max() < 1e-8
    assert warnings == {}


def test_a_grab_that_began_before_the_session_finds_its_edges_and_admits_a_frame_of_doubt():
    error_s, uncertainty_s, source, warnings = acquire(CLOCK, -0.3)
    assert np.abs(error_s[20:]).max() < 1e-8
    assert (np.abs(error_s) <= uncertainty_s).all()
    assert uncertainty_s[-1] == pytest.approx(1 / 30, abs=1e-3)
    assert (source, warnings) == ("frame clock", {})


def test_missed_edges_and_lost_frames_shift_no_other_frame():
    error_s, _, _, warnings = acquire(CLOCK | TRIGGER, 0.003, missed=[3, 200], lost=range(50, 57))
    assert np.abs(error_s).max() < 1e-4
    assert "898 edges for 893 frames" in warnings["frame_count"]


@pytest.mark.parametrize(("wires", "by"), [(TRIGGER, "trigger"), ({}, "arrival")])
def test_without_a_frame_clock_the_error_is_within_what_is_stated(wires, by):
    error_s, uncertainty_s, source, warnings = acquire(wires, 0.003, n=9000)
    assert (np.abs(error_s) <= uncertainty_s).all()
    assert np.abs(error_s).max() < 0.03
    assert by in source
    assert warnings == {}


def test_a_trigger_that_did_not_start_the_acquisition_is_not_believed():
    error_s, _, _, warnings = acquire(TRIGGER, 2.0)
    assert np.abs(error_s).max() < 0.03
    assert list(warnings) == ["trigger"]


def test_a_silent_frame_clock_and_frames_that_stop_are_reported():
    _, _, source, warnings = acquire(CLOCK, 1.0, n=300, missed=range(300), end_s=20)
    assert "arrival" in source
    assert set(warnings) == {"frame_clock", "frames_stopped"}
