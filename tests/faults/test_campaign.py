import pytest

from tests.faults.campaign import kill_one


@pytest.mark.parametrize("seed", [0, 1, 3, 12])
def test_a_session_that_is_killed_at_random_lacks_at_most_its_last_second(tmp_path, seed):
    assert kill_one(seed, tmp_path).lost_s <= 1
