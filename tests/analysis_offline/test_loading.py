import subprocess
import sys

import h5py
import numpy as np
import pytest

import rigloop
from rigloop.core.errors import BadInput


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
