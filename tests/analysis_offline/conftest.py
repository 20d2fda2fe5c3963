import pytest

from tests.analysis_offline.sessions import TASK, run


@pytest.fixture
def poked(tmp_path):
    """Pokes begin at 1 s and 4 s."""
    (tmp_path / "task.py").write_text(TASK, encoding="utf-8")
    (tmp_path / "in.csv").write_text("time_s,name,value\n1,poke,1\n2,poke,0\n4,poke,1\n")
    return run(tmp_path / "lab", tmp_path / "task.py", "--inputs", str(tmp_path / "in.csv"))


@pytest.fixture(scope="session")
def imaged(tmp_path_factory):
    lab = tmp_path_factory.mktemp("lab")
    changes = ["duration_s=9", "sim.cortex={cells=12,render=true,planes=2,size_px=64}"]
    return run(lab, "gratings", *(word for each in changes for word in ("--set", each)))
