"""The report and its page, and what the exports share with them."""

import base64
import io
import json
import re
from html import escape
from pathlib import Path

import pytest
from matplotlib.image import imread
from pynwb import NWBHDF5IO

import rigloop
from rigloop.analysis_offline.pages import Page
from rigloop.analysis_offline.report.page import write_session_page
from rigloop.cli.main import main
from tests.analysis_offline.sessions import HOSTILE, TASK, run


def test_the_page_is_self_contained_and_a_users_text_stays_text(poked, capsys):
    assert main(["report", str(poked)]) == 0
    page = Path(capsys.readouterr().out.splitlines()[-1])
    html = page.read_text(encoding="utf-8")
    assert page == poked / "report.html"
    assert "<script" not in html
    assert escape(HOSTILE) in html
    assert "simulated" in html
    assert html.count("<img") == html.count('src="data:image/png') == 2


def test_every_brief_delivery_of_a_long_session_can_be_seen_on_the_page(tmp_path):
    edges = "".join(f"{37 * k + end},poke,{1 - end}\n" for k in range(1, 61) for end in (0, 1))
    (tmp_path / "task.py").write_text(TASK, encoding="utf-8")
    (tmp_path / "in.csv").write_text(f"time_s,name,value\n{edges}")
    words = ["--inputs", str(tmp_path / "in.csv"), "--set", "duration_s=2300"]
    page = write_session_page(run(tmp_path, tmp_path / "task.py", *words))
    first = re.search(r'base64,([^"]+)', page.read_text(encoding="utf-8"))[1]
    pixels = imread(io.BytesIO(base64.b64decode(first)))
    orange = pixels[..., 0] - pixels[..., 2] > 0.2
    assert (orange[:, 1:] & ~orange[:, :-1]).sum(axis=1).max() == 60


@pytest.mark.parametrize("text", ["my own notes", "[]", "{}"])
def test_an_export_never_replaces_a_file_that_is_not_its_own(poked, tmp_path, text):
    (tmp_path / "about.json").write_text(text)
    assert main(["export", str(poked), "--csv", str(tmp_path)]) == 2
    assert (tmp_path / "about.json").read_text() == text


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
