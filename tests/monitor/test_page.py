"""The page, in Chromium."""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from rigloop.cli.main import main
from rigloop.core.errors import RigloopError
from rigloop.core.events import Event, Rows, warning
from rigloop.core.time import ns
from rigloop.lab.index import list_sessions
from rigloop.monitor.launch import Options, monitor
from rigloop.storage.session import open_session
from rigloop.stream import running_sessions, send_command
from tests.drivers.fake_firmata import FakeFirmata
from tests.monitor.browsing import chromium
from tests.monitor.stand_ins import PATIENCE_S, eventually, publishing, rigloop, samples

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
STUDY = """
name = "pilot"
boxes = ["left"]
weight = { target_percent = 85, floor_percent = 80 }
treatments = [{ name = "saline", ml_per_kg = 5 }]
stages = [{ name = "training", experiment = "holebox", days = 2, settings.duration_s = 0.5 }]
"""
RIG = """
name = "left"
devices.board = { driver = "firmata", port = "PORT" }
ports.poke = { device = "board", pin = 2 }
ports.light = { device = "board", pin = 8 }
ports.pellet = { device = "board", pin = 9, pulse_s = 0.05 }
"""
COUNT_PIXELS = """(canvas, colour) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) {
    count += colour.every((part, index) => Math.abs(data[at + index] - part) < 3);
  }
  return count;
}"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1300, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
    assert errors == []
    for entry in running_sessions():
        with suppress(RigloopError):
            send_command(entry, "stop")


@pytest.fixture
def options(tmp_path):
    return Options(tmp_path, tmp_path / "sessions", port=0)


def pixels(page, panel, colour):
    return page.get_by_label(panel, exact=True).locator("canvas").evaluate(COUNT_PIXELS, colour)


def test_boxes_start_singly_outlive_the_monitor_and_show_as_lost_when_frozen(page, options):
    with monitor(options) as first:
        page.goto(first.url + "#start")
        page.get_by_label("Subject").fill("m1")
        page.get_by_label("Settings").fill("duration_s=200; trial_probability=0")
        page.get_by_text("Add a box").click()
        page.get_by_label("Subject").nth(1).fill("m2")
        page.get_by_label("Settings").nth(1).fill("duraton_s=5")
        page.get_by_text("Start all").click()
        expect(page.locator("tbody tr").nth(1)).to_contain_text("Did you mean 'duration_s'?")
        expect(page.locator("tbody tr").nth(0)).to_contain_text("Started.")
    expect(page.locator("#outage")).to_be_visible()

    with monitor(options) as second:  # The session has outlived the monitor that started it.
        page.goto(second.url)
        expect(page.locator(".card .badge.simulated")).to_have_count(1)
        page.locator(".card").click()
        [entry] = running_sessions()
        for pid in entry.pids.values():
            os.kill(pid, signal.SIGSTOP)
        try:
            expect(page.locator(".badge.lost")).to_be_visible()
            expect(page.locator("#alerts")).to_contain_text("gone silent")
        finally:
            for pid in reversed(entry.pids.values()):
                os.kill(pid, signal.SIGCONT)
        expect(page.locator(".badge.lost")).to_be_hidden()
        expect(page.locator("#alerts")).to_contain_text("gone silent")


def test_the_form_never_runs_another_experiment_in_place_of_one_that_has_gone(page, options):
    (file := options.folder / "mine.toml").write_text('task = "holebox"')
    with monitor(options) as running:
        page.goto(running.url + "#start")
        page.get_by_label("Subject").fill("m1")
        page.get_by_label("Experiment").select_option("mine.toml")
        file.unlink()
        page.reload()
        page.get_by_text("Start all").click()
        expect(page.locator("tbody output.bad")).to_contain_text("no experiment 'mine.toml'")


def test_acts_are_stored_and_replay_and_the_report_opens_from_any_out(page, options, tmp_path):
    run = "run holebox --sim --subject=m1 --out=elsewhere"
    with rigloop(*run.split(), cwd=tmp_path), monitor(options) as running:
        page.goto(running.url)
        page.locator(".card").click()
        page.get_by_text("Reward: pellet").click()
        expect(page.locator(".head")).to_contain_text("earned, 1 manual")
        page.get_by_label("trial_probability").fill("1.5")
        page.keyboard.press("Enter")
        expect(page.locator("section output.bad")).to_contain_text("trial_probability")
        for label, text in [("Note", MARKUP), ("trial_probability", "0.5")]:
            page.get_by_label(label, exact=True).fill(text)
            page.keyboard.press("Enter")
        expect(page.locator(".log")).to_contain_text("trial_probability = 0.5")
        page.reload()
        expect(page.locator(".log")).to_contain_text(MARKUP)

        def stop():
            page.locator("button.danger").dispatch_event("click")
            page.wait_for_timeout(500)
            return page.locator(".head .badge.stopped").count()

        eventually(stop)
        expect(page.get_by_role("link", name="Report")).to_be_visible()
        page.get_by_role("link", name="Finished").click()
        expect(page.locator("tbody")).to_contain_text("stopped")
        with page.expect_popup() as report:
            page.get_by_role("link", name="Report").click()
        expect(report.value.locator("body")).to_contain_text(MARKUP)
    [folder] = tmp_path.glob("elsewhere/m1/*")
    with open_session(folder) as session:
        acts = {e.kind: e for e in session.events() if e.kind in ("note", "setting")}
        assert (acts["note"].value, acts["setting"].value) == (MARKUP, 0.5)
        assert acts["note"].time_ns > 0
        assert session.rewards["pellet"]["manual"] == 1
    assert main(["replay", str(folder)]) == 0


def test_the_morning_takes_weights_starts_a_cohort_and_offers_the_next(page, options, monkeypatch):
    monkeypatch.chdir(options.folder)
    Path("mice.csv").write_text("id,strain,baseline\nM1,B6,25\nM2,B6,25\n")
    Path("pilot.toml").write_text(STUDY)
    assert main(["subjects", "import", "mice.csv"]) == main(["study", "enrol", "pilot.toml"]) == 0
    with FakeFirmata(boot_s=0) as board, monitor(options) as running:
        Path("left.toml").write_text(RIG.replace("PORT", board.port))
        page.goto(running.url + "#morning")
        subject = page.locator("tbody strong").inner_text()
        for typed, said in [("250", "250"), ("19,5", "78 % of baseline")]:
            page.get_by_label("Weight of").fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("tbody")).to_contain_text(said)
        page.get_by_label("Weight of").fill("19.")  # Half typed, as the row is redrawn.
        page.get_by_role("button", name="Given").dispatch_event("click")
        expect(page.locator("tbody .badge")).to_have_text("given")
        expect(page.get_by_label("Weight of")).to_be_focused()
        expect(page.locator("output.bad")).to_have_count(0)
        page.keyboard.type("4")
        page.get_by_text("Start cohort 1").click()
        expect(page.locator("output.bad")).to_contain_text("reason")
        page.get_by_label("Reason for").fill("The vet has seen it.")
        page.get_by_text("Start cohort 1").click()
        expect(page.get_by_text("Start cohort 2")).to_be_visible()
        expect(page.get_by_text("✔ Cohort 1")).to_be_visible()
    [session] = list_sessions(options.out).sessions
    assert (session.subject, session.simulated) == (subject, False)
    assert session.context["weight_g"] == 19.4
    assert session.context["reason"] == "The vet has seen it."


def test_any_task_is_drawn_from_its_start_with_its_text_as_text(page, options, tmp_path):
    with publishing(tmp_path, MARKUP, began_s_ago=200) as session, monitor(options) as running:
        lamp = [Event(ns(10), "output", "lamp", 1), Event(ns(70), "output", "lamp", 0)]
        states = [Event(ns(at), "state", name) for at, name in enumerate(["wait", "go", "wait"])]
        session.send([*states, *lamp, warning(0, "jam:water", MARKUP)])
        page.goto(running.url)
        expect(page.locator(".card h2")).to_have_text(MARKUP)
        page.locator(".card").click()
        expect(page.locator(".node.lit")).to_have_text("wait× 2")
        session.send([Event(ns(200), "state", "go")])
        expect(page.locator(".node.lit")).to_have_text("go× 2")

        yellow = [0xF0, 0xE4, 0x42]
        assert pixels(page, "Events", yellow) == 0
        page.get_by_text("Whole session").click()
        eventually(lambda: pixels(page, "Events", yellow) > 1000)

        page.reload()
        alert = page.locator("#alerts li").filter(has=page.locator("span", has_text=MARKUP))
        expect(alert).to_have_count(1)
        assert page.locator("main img, main b, #alerts img, #alerts b").count() == 0
        alert.get_by_text("Acknowledge").click()
        expect(alert).to_have_count(0)

    # The session ends while no monitor is there to see it.
    with monitor(replace(options, port=urlsplit(running.url).port)):
        expect(page.locator("main")).to_contain_text("no longer running")
        expect(page.locator(".head .badge")).to_have_count(0)
        expect(page.get_by_text("Reward: water")).to_be_disabled()


def test_imaging_is_drawn_and_fits_a_phone(page, options, tmp_path):
    grating = {"direction_deg": 45, "spatial_frequency_cpd": 0.04, "temporal_frequency_hz": 2}
    grating |= {"type": "grating", "contrast": 1, "profile": "sine", "phase_cycles": 0}
    times_s, dff = np.arange(0, 10, 0.1), np.zeros((100, 2))
    dff[:, 1] = 5
    one = np.zeros(1, int)
    cells = {"plane": np.zeros(2, int), "x_px": np.array([8, 56]), "y_px": np.array([32, 32])}
    tuning = {"trials": one + 8, "curves": np.ones((1, 2, 2)), "gosi": np.array([[0.125, 0.75]])}
    items = [
        samples(times_s, dff),
        Event(ns(1), "flip", "screen", grating),
        Rows("imaging", {"shifts": np.ones((1, 2))}),
        Rows("running", {"time_s": times_s, "speed_cm_s": times_s}),
        Rows("imaging/cells", cells),
        Rows("imaging/field", {"plane": one, "image": np.full((1, 64, 64), 77)}, {"bin_px": 1}),
        Rows("imaging/tuning", tuning, {"directions_deg": [0, 90]}),
    ]
    with publishing(tmp_path, began_s_ago=10) as session, monitor(options) as running:
        session.send(items)
        page.goto(running.url)
        page.locator(".card").click()
        page.get_by_text("10 min").click()
        expect(page.get_by_label("Screen")).to_contain_text("45° · 0.04 cycles/° · 2 Hz")
        expect(page.get_by_label("Tuning of cell")).to_contain_text("gOSI 0.125")
        page.locator("canvas.field").click(position={"x": 170, "y": 100})
        expect(page.get_by_label("Tuning of cell")).to_contain_text("gOSI 0.75")
        eventually(lambda: pixels(page, "ΔF/F", [252, 255, 164]) > 1000)
        assert pixels(page, "Mean image", [77, 77, 77]) > 0.9 * 512**2
        for title in ("PCA trajectory", "Explained variance", "Running", "Motion"):
            expect(page.get_by_label(title)).to_be_visible()

        page.set_viewport_size({"width": 360, "height": 740})
        for view in (None, "Overview", "Start", "Finished"):
            if view:
                page.get_by_role("link", name=view, exact=True).click()
            eventually(lambda: page.evaluate("document.documentElement.scrollWidth") <= 360)


def test_the_form_says_when_to_press_grab_and_why_a_start_failed(page, options):
    scope = 'devices.scope = { driver = "scanimage", folder = ".", wait_s = 4 }'
    (options.folder / "scope.toml").write_text(scope)
    task = (
        "from rigloop import *\nclass Idle(Task):\n    @state\n    def idle(self): return stay()\n"
    )
    (options.folder / "idle.py").write_text(task)
    with monitor(options) as running:
        page.goto(running.url + "#start")
        page.get_by_label("Subject").fill("m1")
        page.get_by_label("Experiment").select_option("idle.py")
        page.get_by_text("Start all").click()
        expect(page.locator("tbody")).to_contain_text("Armed. Press Grab")
        expect(page.locator("output.bad")).to_contain_text("No new acquisition")
        (options.folder / "idle.py").write_text(task + "1 / 0")
        page.get_by_text("Start all").click()
        expect(page.locator("output.bad")).to_contain_text("ZeroDivisionError")
