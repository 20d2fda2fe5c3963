from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real lab recordings, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("../shared/data, the folder of real recordings, is absent")
    return DATA


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """Keeps each test's running sessions and locks apart from the user's and other tests'."""
    monkeypatch.setenv("RIGLOOP_HOME", str(tmp_path_factory.mktemp("home")))
