import csv
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.sessions import box_file, command, report


def test_run_report_replay_and_export_in_a_folder_with_spaces_and_accents(tmp_path):
    lab = tmp_path / "l'été 2"
    lab.mkdir()
    done = command("run", "holebox", "--sim", "--fast", "--subject", "Zoë 007", cwd=lab)
    folder = Path(done.stdout.splitlines()[-1])
    assert (done.returncode, folder.parent) == (0, lab / "sessions" / "Zoë 007")
    facts = report(folder)
    assert (facts["status"], facts["simulated"], facts["duration_s"]) == ("complete", True, 500)
    assert "SIMULATED" in command("report", folder).stdout
    assert command("replay", folder / "session.h5").returncode == 0
    assert command("export", folder, "--csv", lab / "csv").returncode == 0
    with (lab / "csv" / "events.csv").open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header == ["time_s", "kind", "name", "value"]
    assert sum(row[1:] == ["output", "pellet", "1"] for row in rows) == facts["measures"]["trials"]


@pytest.mark.parametrize(
    "words",
    [
        "run holebox --sim --fast --subject ../m1",
        "run holebox --sim --fast --subject m1 --set step=1",
        "run holebox --sim --fast --subject m1 --inputs nowhere.csv",
        "run holebox --rig box.toml --subject m1",
        "replay .",
    ],
)
def test_bad_input_exits_2_in_a_line_or_two_and_leaves_nothing(tmp_path, words):
    box_file(tmp_path, tmp_path / "no-such-port")
    done = command(*words.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines()[-1].startswith("error: ")
    assert len(done.stderr.splitlines()) <= 2
    assert not (tmp_path / "sessions").exists()


def test_list_names_what_is_shipped():
    names = {line.split()[0] for line in command("list").stdout.splitlines()}
    assert {"holebox", "holebox-habituation", "gratings", "movie", "dark", "imaging"} <= names
    assert "step_s = 0.5" in command("list", "holebox").stdout


def test_a_hole_box_rehearsal_imports_nothing_heavy(tmp_path):
    code = (
        "import sys; from rigloop.cli.main import main;"
        "main('run holebox --sim --fast --subject m1'.split());"
        "print({'numba', 'scipy', 'pandas', 'psychopy', 'nidaqmx'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stdout.splitlines()[-1] == "set()"
