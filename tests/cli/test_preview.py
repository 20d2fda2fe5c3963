import os
import subprocess
import sys

import av
import numpy as np
import pytest

from rigloop.cli.main import main
from rigloop.drivers.display.xvfb import start_xvfb


def preview(folder, *words, display=None):
    """As a user runs it, by default on a machine with no desktop."""
    env = {key: value for key, value in os.environ.items() if key != "DISPLAY"}
    return subprocess.run(
        [sys.executable, "-m", "rigloop", "preview", *words, "--out", "film.mp4"],
        cwd=folder,
        env=env | ({"DISPLAY": display} if display else {}),
        capture_output=True,
        text=True,
    )


def test_the_video_has_a_frame_for_each_flip_of_the_rigs_screen(tmp_path):
    (tmp_path / "rig.toml").write_text(
        'name = "r"\n[devices.screen]\ndriver = "psychopy"\nscreen = 3\n'
        "refresh_hz = 120\ndistance_cm = 30\ngamma = 1\nsize_px = [640, 360]\n"
    )
    settings = ["repeats=1", "directions_deg=[90]", "grey_after_s=0.25"]
    done = preview(tmp_path, "gratings-axons", "--rig=rig.toml", *(f"--set={s}" for s in settings))
    assert (done.returncode, done.stdout, done.stderr) == (0, "film.mp4\n", "")
    with av.open(str(tmp_path / "film.mp4")) as video:
        assert video.streams.video[0].average_rate == 120
        film = np.array([each.to_ndarray(format="rgb24")[..., 1] for each in video.decode(video=0)])
    assert film.shape == (150, 360, 640)
    assert np.abs(film[np.r_[:60, 120:150], :300] - 128.0).mean(axis=(1, 2)).max() < 2
    up_deg = np.degrees(np.arctan((179.5 - np.arange(360)) * 29.9 / 360 / 30))
    expected = 127.5 + 127.5 * np.sin(2 * np.pi * (0.04 * up_deg - np.arange(60)[:, None] / 120))
    assert np.abs(film[60:120, :, 320] - expected).mean(axis=1).max() < 2.5
    assert (film[:, -5, -5] > 128).tolist() == [False] * 60 + [True] * 60 + [False] * 30


def test_a_desktop_with_no_opengl_gets_a_plain_message_and_no_file(tmp_path):
    name, server = start_xvfb("-extension", "GLX")
    try:
        done = preview(tmp_path, "dark", display=name)
    finally:
        server.terminate()
        server.wait()
    assert done.returncode == 2
    assert "OpenGL" in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["holebox", "--out=new.mp4"], "shows nothing on a screen"),
        (["dark", "--out=old.mp4"], "exists already"),
        (["dark", "--out=new.avi"], "ending in .mp4"),
        (["dark", "--out=new.mp4", "--width=0"], "--width 0"),
        (["dark", "--out=new.mp4", "--set=duration_s=1e6"], "over 4 hours"),
        (["dark", "--out=new.mp4"], "apt install xvfb"),
    ],
)
def test_bad_input_is_refused(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("DISPLAY", raising=False)
    (tmp_path / "old.mp4").write_text("kept")
    assert main(["preview", *words]) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
