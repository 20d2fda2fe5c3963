"""The report, the page, `load` and the exports, on sessions whose every event is known."""

import json
import subprocess
import sys
import tracemalloc
from html import escape
from pathlib import Path

import h5py
import numpy as np
import pytest
from nwbinspector import Importance, inspect_nwbfile, load_config
from pynwb import NWBHDF5IO

import rigloop
from rigloop.analysis_offline.nwb import copying, export_nwb
from rigloop.analysis_offline.pages import Page
from rigloop.cli.main import main
from rigloop.core.errors import BadInput
from rigloop.storage.session import open_session

HOSTILE = "<script>$x^$ =1+1 Δ</script>"
TASK = f"""
from rigloop import *

class Mine(Task):
    poke: DigitalIn
    pellet: Dispenser
    duration_s: float = 10
    label: str = {HOSTILE!r}

    @state
    def waiting(self):
        self.start_trial(trial_type=self.label[: 30 * (self.trial_number % 2)], tags=1, name="n")
        return when(self.poke.onset, self.reward)

    @state
    def reward(self):
        self.pellet.deliver()
        self.end_trial(wait_s=self.now_s, said=self.label)
        return self.waiting
"""
DETAILS = ["--species", "mouse", "--sex", "F", "--born", "2024-03-01"]


def run(out, experiment, *words, subject="m1"):
    common = ["--subject", subject, "--sim", "--fast", "--seed", "1", "--out", str(out)]
    assert main(["run", str(experiment), *common, *words]) == 0
    return max((out / subject).iterdir())


@pytest.fixture
def poked(tmp_path):
    """Pokes begin at 1 s and 4 s."""
    (tmp_path / "task.py").write_text(TASK, encoding="utf-8")
    (tmp_path / "in.csv").write_text("time_s,name,value\n1,poke,1\n2,poke,0\n4,poke,1\n")
    return run(tmp_path / "lab", tmp_path / "task.py", "--inputs", str(tmp_path / "in.csv"))


@pytest.fixture(scope="module")
def imaged(tmp_path_factory):
    lab = tmp_path_factory.mktemp("lab")
    changes = ["duration_s=9", "sim.cortex={cells=12,render=true,planes=2,size_px=64}"]
    return run(lab, "gratings", *(word for each in changes for word in ("--set", each)))


def blockers(path):
    config = load_config("dandi")
    found = inspect_nwbfile(path, config=config)
    worst = [each for each in found if each.importance.value >= Importance.CRITICAL.value]
    return {each.check_function_name or each.message for each in worst}


def test_the_page_is_self_contained_and_a_users_text_stays_text(poked, capsys):
    assert main(["report", str(poked)]) == 0
    page = Path(capsys.readouterr().out.splitlines()[-1])
    html = page.read_text(encoding="utf-8")
    assert page == poked / "report.html"
    assert "<script" not in html
    assert escape(HOSTILE) in html
    assert "simulated" in html
    assert html.count("<img") == html.count('src="data:image/png') == 2


def test_json_is_all_that_is_printed_and_writes_no_page(poked, capsys):
    capsys.readouterr()
    assert main(["report", str(poked), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rewards"]["pellet"]["earned"] == 2
    assert not (poked / "report.html").exists()


def test_a_folder_that_cannot_be_written_still_gets_a_page(poked, capsys, monkeypatch, tmp_path):
    write = Page.write

    def refuse(page, path):  # Permissions do not bind root, and differ on Windows.
        if path.parent == poked:
            raise PermissionError(13, "Permission denied")
        return write(page, path)

    monkeypatch.setattr(Page, "write", refuse)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert main(["report", str(poked)]) == 0
    page = Path(capsys.readouterr().out.splitlines()[-1])
    assert page.parent != poked
    assert "m1" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("experiment", ["holebox", "gratings"])
def test_a_session_in_which_nothing_happened_can_be_reported_and_exported(tmp_path, experiment):
    session = run(tmp_path, experiment, "--set", "duration_s=0.01")
    assert main(["report", str(session)]) == 0
    assert main(["export", str(session), "--nwb", str(tmp_path / "x.nwb")]) == 0
    assert rigloop.load(session).events.time_s.max() == 0.01


def test_a_labs_folder_gives_the_studys_report(tmp_path, capsys):
    main(["subjects", "add", "m1", "--strain", "DBA/2", "--out", str(tmp_path)])
    assert main(["study", "enrol", "holebox-study", "--out", str(tmp_path)]) == 0
    capsys.readouterr()
    assert main(["report", str(tmp_path)]) == 0
    written = [Path(line).name for line in capsys.readouterr().out.splitlines()]
    assert written == ["holebox-study.csv", "holebox-study.html"]


def test_corrections_reach_the_report_the_page_load_and_both_exports(tmp_path, capsys):
    session = run(tmp_path, "holebox", "--set", "duration_s=200")
    raw = (session / "session.h5").read_bytes()
    for words in (["--subject", "m2"], ["--uneaten", "3"], ["--exclude"]):
        assert main(["amend", str(session), *words, "--reason", "wrong box"]) == 0
    main(["export", str(session), "--csv", str(tmp_path / "csv")])
    main(["export", str(session), "--nwb", str(tmp_path / "x.nwb")])
    assert capsys.readouterr().err.count("is excluded") == 2
    main(["report", str(session)])
    assert "m2, holebox, SIMULATED, EXCLUDED" in capsys.readouterr().out
    assert (session / "report.html").read_text(encoding="utf-8").count("wrong box") == 3
    about = json.loads((tmp_path / "csv" / "about.json").read_text())
    loaded = rigloop.load(session)
    assert (about["subject"], about["measures"]["uneaten_pellets"]) == ("m2", 3)
    assert (loaded.subject, loaded.measures["uneaten_pellets"], loaded.excluded) == ("m2", 3, True)
    with NWBHDF5IO(tmp_path / "x.nwb") as reader:
        nwb = reader.read()
        measures = nwb.processing["behavior"]["measures"].to_dataframe().set_index("measure")
        assert (nwb.subject.subject_id, measures.value["uneaten_pellets"]) == ("m2", 3)
    assert (session / "session.h5").read_bytes() == raw


def test_load_gives_data_frames_in_which_missing_is_missing(poked):
    session = rigloop.load(str(poked / "session.h5"))
    pokes = session.events.query("kind == 'input'")
    assert pokes[["time_s", "value", "trial"]].to_numpy().tolist() == [
        [1, 1, 1],
        [2, 0, 2],
        [4, 1, 2],
    ]
    assert session.trials.stop_s.tolist() == [1, 4, 10]
    assert session.trials[["wait_s", "said"]].isna().sum().tolist() == [1, 1]
    with pytest.raises(BadInput, match="no table 'running'"):
        session["running"]


def test_load_indexes_traces_by_time_and_imports_no_hardware_package(imaged):
    session = rigloop.load(imaged)
    with h5py.File(imaged / "session.h5") as file:
        np.testing.assert_array_equal(session["imaging/dff"], file["imaging/dff"])
        np.testing.assert_array_equal(session["imaging/pca/scores"].index, file["imaging/time_s"])
    assert all(len(session[name]) for name in session.tables)
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["serial", "nidaqmx", "psychopy", "zmq", "numba"]))
import rigloop
assert "pandas" not in sys.modules
print(len(rigloop.load({str(imaged)!r}).trials))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "9"


def test_missing_details_are_named_and_never_invented_until_the_lab_fills_them_in(poked, capsys):
    lab = poked.parents[1]
    assert main(["export", str(poked), "--nwb", str(lab / "a.nwb")]) == 0
    assert "species, sex, date_of_birth" in capsys.readouterr().err
    wanted = {"check_subject_age", "check_subject_sex", "check_subject_species_exists"}
    assert blockers(lab / "a.nwb") == wanted
    main(["subjects", "add", "m1", "--out", str(lab), *DETAILS])
    assert main(["export", str(poked), "--nwb", str(lab / "a.nwb")]) == 2
    capsys.readouterr()
    assert main(["export", str(poked), "--nwb", str(lab / "b.nwb")]) == 0
    assert capsys.readouterr().err == ""
    assert blockers(lab / "b.nwb") == set()
    with NWBHDF5IO(lab / "b.nwb") as reader:
        nwb = reader.read()
        events = nwb.events["events"].to_dataframe().query("kind == 'output' and value == 1")
        assert events[["timestamp", "label"]].to_numpy().tolist() == [[1, "pellet"], [4, "pellet"]]
        assert nwb.trials["said"][:].tolist() == [HOSTILE, HOSTILE, ""]
        assert "SIMULATED" in nwb.session_description


def test_an_imaging_session_keeps_its_cells_running_and_stimuli_in_nwb(imaged, tmp_path):
    main(["subjects", "add", "m1", "--out", str(imaged.parents[1]), *DETAILS])
    assert main(["report", str(imaged)]) == 0
    assert main(["export", str(imaged), "--nwb", str(tmp_path / "x.nwb")]) == 0
    assert blockers(tmp_path / "x.nwb") == set()
    with NWBHDF5IO(tmp_path / "x.nwb") as reader, h5py.File(imaged / "session.h5") as file:
        nwb = reader.read()
        ophys, masks = nwb.processing["ophys"], file["imaging/masks"]
        planes = [ophys["DfOverF"][f"dff_plane{plane}"] for plane in (0, 1)]
        np.testing.assert_array_equal(
            np.hstack([each.data for each in planes]), file["imaging/dff"]
        )
        np.testing.assert_array_equal(planes[1].timestamps, file["imaging/time_s"])
        rois = ophys["ImageSegmentation"]["plane1"]
        own = masks["cell"][:] == rois.id[2]
        pixels = zip(*(masks[key][:][own] for key in ("x_px", "y_px")), strict=True)
        assert [(x, y) for x, y, _ in rois["pixel_mask"][2]] == list(pixels) != []
        position = nwb.processing["behavior"]["Position"]["position"]
        np.testing.assert_allclose(
            position.get_data_in_units(), file["running/position_cm"][:] / 100
        )
        assert set(nwb.stimulus) == {"presentations", "phase_cycles", "dropped_frames"}
        shown = nwb.stimulus["presentations"].to_dataframe()
        assert shown.direction_deg.tolist() == file["trials/direction_deg"][:].tolist()
        np.testing.assert_allclose(shown.start_time, np.arange(9) + 0.25, atol=0.01)
        np.testing.assert_allclose(shown.stop_time, np.arange(9) + 0.75, atol=0.01)


def test_cells_with_no_masks_pass_the_inspector_too(tmp_path):
    main(["subjects", "add", "m1", "--out", str(tmp_path), *DETAILS, "--set", "indicator=GCaMP6s"])
    session = run(tmp_path, "dark", "--set", "duration_s=5", "--set", "sim.cortex.cells=12")
    assert main(["export", str(session), "--nwb", str(tmp_path / "x.nwb")]) == 0
    assert blockers(tmp_path / "x.nwb") == set()
    with NWBHDF5IO(tmp_path / "x.nwb") as reader:
        plane = reader.read().imaging_planes["plane0"]
        assert (plane.indicator, plane.location) == ("GCaMP6s", "unknown")


def test_nwb_export_holds_only_a_block_of_a_long_recording(poked, tmp_path, monkeypatch):
    volts = np.arange(4_000_000, dtype=np.float64)
    with h5py.File(poked / "session.h5", "r+") as file:
        file["analog/probe/volts"] = file["analog/probe/time_s"] = volts
    monkeypatch.setattr(copying, "BLOCK_BYTES", 1 << 20)
    with open_session(poked) as session:
        export_nwb(session, tmp_path / "warm.nwb")
        tracemalloc.start()
        export_nwb(session, tmp_path / "x.nwb")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < volts.nbytes / 3
    with h5py.File(tmp_path / "x.nwb") as file:
        np.testing.assert_array_equal(file["acquisition/probe/data"], volts)


def test_without_pynwb_the_message_says_what_to_install(poked, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynwb.event", None)
    assert main(["export", str(poked), "--nwb", str(poked / "x.nwb")]) == 1
    assert "pip install" in capsys.readouterr().err
