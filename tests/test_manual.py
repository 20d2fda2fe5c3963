"""The README's and the manual's commands and examples do what they say."""

import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from rigloop.cli.main import main
from rigloop.rigs.planning import make_plan
from tests.drivers.fake_firmata import FakeFirmata
from tests.rigs.sessions import LIGHT, Stored, box_file, command, rehearse, started

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_tutorial_runs_from_top_to_bottom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    session = None
    for line in "".join(blocks("docs/index.md", "sh")).splitlines():
        program, *words = (session if word == "SESSION" else word for word in shlex.split(line))
        if program == "cd":
            monkeypatch.chdir(*words)
            continue
        assert main(words) == 0, (line, capsys.readouterr())
        printed = capsys.readouterr().out
        session = printed.splitlines()[-1] if words[0] == "run" else session
    assert "M01" in printed
    assert list(tmp_path.glob("mylab/rehearsal/**/*.html"))


def test_the_readmes_task_earns_pellets(tmp_path):
    (tmp_path / "task.py").write_text(blocks("README.md", "python")[0])
    assert rehearse(tmp_path, tmp_path / "task.py").rewards["pellet"]["earned"] > 0


def test_the_rig_and_experiment_files_are_valid(tmp_path):
    box, valve = blocks("docs/rigs.md", "toml")
    (tmp_path / "rig.toml").write_text(
        box.replace("holes ", "left = { device = 'board', pin = 3 }\nholes ") + valve
    )
    (tmp_path / "e.toml").write_text(blocks("docs/experiments.md", "toml")[0])
    plan = make_plan(str(tmp_path / "e.toml"), "m1", rig=str(tmp_path / "rig.toml"))
    assert (plan.expected_duration_s, plan.wires["poke"].pin, plan.wires["water"].kind) == (
        600,
        3,
        "valve",
    )


def test_the_loopback_task_measures_round_trips(tmp_path):
    (tmp_path / "loopback.py").write_text(blocks("docs/safety.md", "python")[0])
    with FakeFirmata() as board:
        board.on_change = lambda change: board.set_input(3, change.high)
        rig = box_file(tmp_path, board.port, 'back = { device = "board", pin = 3 }\n')
        rig.write_text(
            rig.read_text().replace(
                f'light  = {{ device = "board", pin = {LIGHT}',
                f'out = {{ device = "board", pin = {LIGHT}',
            )
        )
        words = ["--rig", rig, "--subject", "m1", "--set", "duration_s=2", "--out", tmp_path]
        session = Stored(Path(command("run", tmp_path / "loopback.py", *words).stdout.strip()))
    assert session.measures["worst_round_trip_s"] == pytest.approx(
        max(session.trials["round_trip_s"])
    )
    assert session.measures["worst_round_trip_s"] > 0


def test_a_labs_script_hears_the_pokes(tmp_path):
    (tmp_path / "in.csv").write_text(blocks("docs/experiments.md", "text")[0])
    words = [sys.executable, "-u", "-c", blocks("docs/stream.md", "python")[0]]
    with (
        started("holebox", "--sim", "--inputs", tmp_path / "in.csv", "--out", tmp_path) as (run, _),
        subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as script,
    ):
        heard = [script.stdout.readline() for _ in range(2)]
        run.terminate()
    assert (heard, script.returncode) == (["1250000000 poke 1\n", "1800000000 poke 0\n"], 0)


def test_the_wheel_has_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
    files = [each for each in (ROOT / "src").rglob("*") if each.is_file()]
    assert {
        f.relative_to(ROOT / "src").as_posix() for f in files if "__pycache__" not in f.parts
    } <= names
