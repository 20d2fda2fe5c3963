import numpy as np
import pytest

from rigloop.configs.experiment import read_assignments
from rigloop.core.errors import BadInput
from rigloop.rigs.fast import run_fast
from rigloop.rigs.planning import make_plan
from rigloop.storage.session import open_session

SCREEN = '[devices.screen]\ndriver = "psychopy"\n'
BOARD = '[devices.board]\ndriver = "firmata"\nport = "COM9"\n'
DIODE = '[ports]\ndiode = { device = "board", pin = 2, kind = "input" }\n'


def plan_for(folder, experiment, rig_text, *settings, simulated=True):
    (folder / "rig.toml").write_text(f'name = "r"\n{rig_text}')
    return make_plan(
        experiment,
        "m1",
        rig=str(folder / "rig.toml"),
        simulated=simulated,
        fast=simulated,
        layers=[read_assignments(settings)],
    )


def test_a_rehearsal_stores_the_flips_and_the_virtual_photodiodes_times(tmp_path):
    rig = f'{SCREEN}photodiode = "diode"\n{BOARD}{DIODE}'
    plan = plan_for(tmp_path, "movie", rig, "repeats=2", "stimulus_s=1")
    with open_session(run_fast(plan, tmp_path)) as session:
        trials, flips = session.table("trials"), session.table("screen")
        assert session.status == "complete"
        assert [event for event in session.events() if event.kind == "warning"] == []
    assert flips["time_s"] == pytest.approx(np.arange(12 * 60) / 60)
    assert flips["movie_frame"][180:240].tolist() == np.arange(30).repeat(2).tolist()
    for source in ("stimulus", "photodiode"):
        assert trials[f"{source}_on_s"] == pytest.approx([3, 9])
        assert trials[f"{source}_off_s"] == pytest.approx([4, 10])
    assert trials["dropped_frames"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("experiment", "rig", "settings", "message"),
    [
        ("gratings", BOARD, [], "has no screen"),
        ("gratings", SCREEN + SCREEN.replace("screen", "other"), [], "several screens"),
        ("gratings", SCREEN, ["temporal_frequencies_hz=[1, 40]"], "40 Hz cannot be shown"),
        ("gratings", SCREEN, ["spatial_frequencies_cpd=[8]"], "finer than"),
        ("gratings", SCREEN, ["azimuth_deg=120"], "azimuth_deg"),
        ("gratings", SCREEN, ["directions_deg=[]"], "directions_deg"),
        ("gratings", SCREEN, ["sim.window=true"], "needs real time"),
        ("retinotopy", SCREEN, ["flicker_hz=30"], "flicker of 30 Hz"),
        ("movie", SCREEN, ["movie=nowhere.mp4"], "no movie at"),
        ("dark", f'{SCREEN}photodiode = "diod"\n{BOARD}{DIODE}', [], "Did you mean 'diode'"),
        ("dark", f"{SCREEN}luminances = [[0, 1], [128, 50], [255, 40]]", [], "do not rise"),
        ("dark", f"{SCREEN}luminances = [[0, 1], [128, 9], [250, 40]]", [], "levels 0, 255"),
    ],
)
def test_bad_input_is_found_in_the_plan(tmp_path, experiment, rig, settings, message):
    with pytest.raises(BadInput, match=message):
        plan_for(tmp_path, experiment, rig, *settings)


def test_a_real_run_needs_the_users_own_movie(tmp_path):
    with pytest.raises(BadInput, match="only for dry runs"):
        plan_for(tmp_path, "movie", SCREEN, simulated=False)
