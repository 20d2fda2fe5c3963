import subprocess
import sys

from rigloop.cli.main import main
from rigloop.storage.session import open_session


def test_the_printed_rehearsals_run_as_they_are_printed(tmp_path, capsys, monkeypatch):
    assert main(["init", str(tmp_path / "my lab")]) == 0
    steps = [line.split() for line in capsys.readouterr().out.splitlines() if " run " in line]
    steps = [words[1:] for words in steps if words[0] == "rigloop"]
    assert len(steps) == 2
    monkeypatch.chdir(tmp_path / "my lab")
    for words in steps:
        assert main([*words, "--set", "duration_s=25"]) == 0
        with open_session(capsys.readouterr().out.splitlines()[-1]) as session:
            assert session.status == "complete"
            assert len(session.table("trials")["start_s"]) >= 1


def test_the_written_tests_pass(tmp_path):
    main(["init", str(tmp_path)])
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in result.stdout


def test_one_file_in_the_way_means_that_nothing_is_written(tmp_path, capsys):
    (tmp_path / "rig.toml").write_text("mine")
    assert main(["init", str(tmp_path)]) == 2
    assert "rig.toml" in capsys.readouterr().err
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("rig.toml", "mine")]
    assert main(["init", str(tmp_path / "rig.toml" / "inside")]) == 2
