import pytest

from tests.faults.campaign import kill_one


# At seed 12 the controller dies with events in flight, and at 42 everything dies in a quiet spell.
@pytest.mark.parametrize("seed", [1, 3, 12, 42])
def test_a_session_that_is_killed_at_random_lacks_at_most_its_last_second(tmp_path, seed):
    assert kill_one(seed, tmp_path).lost_s <= 1
