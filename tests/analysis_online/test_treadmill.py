import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigloop.analysis_online.treadmill import Treadmill
from rigloop.core.errors import BadInput

TURN_CM, RATE_HZ = 62.8, 1000


def mae3(position_cm, rng, turn_cm=TURN_CM):
    """Ten noisy bits over 0.015 to 4.987 V, and anything for up to two samples at a wrap."""
    turns = np.asarray(position_cm) / turn_cm
    volts = 0.015 + np.floor(turns % 1 * 1024) / 1023 * 4.972 + rng.normal(0, 0.003, len(turns))
    for wrap in np.flatnonzero(np.diff(np.floor(turns))) + 1:
        caught = volts[wrap : wrap + rng.integers(3)]
        caught[:] = rng.uniform(0, 5, len(caught))
    return volts


def a_run(rng, samples=20_000, rate_hz=RATE_HZ):
    speeds_cm_s = np.repeat(rng.uniform(-90, 120, samples // 500), 500)
    return rng.uniform(0, TURN_CM) + np.cumsum(speeds_cm_s) / rate_hz


@given(st.integers(0, 10_000))
def test_no_turn_is_lost_in_either_direction(seed):
    true_cm = a_run(rng := np.random.default_rng(seed))
    position_cm = Treadmill(TURN_CM, RATE_HZ).update(mae3(true_cm, rng))
    assert position_cm[0] == 0
    errors_cm = np.abs(position_cm - (true_cm - true_cm[0]))
    assert errors_cm.max() < 3  # a caught sample that lands near the truth is believed
    assert np.median(errors_cm) < 0.4


@given(st.integers(0, 10_000))
def test_a_mouse_resting_on_the_wrap_goes_nowhere(seed):
    rng = np.random.default_rng(seed)
    volts = rng.choice([0.015, 4.987], 10_000)
    caught = (rng.random(len(volts)) < 0.3) & (np.arange(len(volts)) > 1)
    volts[caught] = rng.uniform(0, 5, caught.sum())
    position_cm = Treadmill(TURN_CM, RATE_HZ).update(volts)
    assert np.abs(position_cm).max() < 5
    assert abs(np.median(position_cm[-100:])) < 0.5


@given(st.lists(st.floats(0, 5) | st.floats(0, 0.1) | st.just(np.nan), max_size=60), st.data())
def test_the_result_is_the_same_for_any_split_into_blocks(volts, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(volts)))))
    whole, pieces = Treadmill(20, 200), Treadmill(20, 200)
    position_cm = np.concatenate(
        [pieces.update(block) for block in np.split(np.array(volts), cuts)]
    )
    np.testing.assert_array_equal(position_cm, whole.update(volts))
    assert pieces.rejected == whole.rejected


def test_a_sample_caught_mid_wrap_holds_the_position_and_is_counted():
    treadmill = Treadmill(50, 1000)
    assert treadmill.update([4.97, 4.99, 2.4, 0.01]) == pytest.approx([0, 0.2, 0.2, 0.4])
    assert treadmill.rejected == 1


def test_a_first_sample_caught_mid_wrap_is_not_the_origin():
    assert Treadmill(50, 1000).update([2.4, 0.01, 0.02]) == pytest.approx([0, 0, 0.1])


def test_a_missing_voltage_is_a_missing_position_and_harms_no_other():
    position_cm = Treadmill(50, 1000).update([1.0, 1.01, np.nan, np.inf, 1.04])
    np.testing.assert_allclose(position_cm, [0, 0.1, np.nan, np.nan, 0.4])


def test_a_real_jump_is_believed_once_the_wheel_could_have_got_there():
    position_cm = Treadmill(50, 1000, max_speed_cm_s=100).update([0.0] * 2 + [1.0] * 200)
    assert position_cm[[90, 100]] == pytest.approx([0, 10])


def test_the_range_and_direction_are_the_rigs():
    treadmill = Treadmill(30, 10, min_v=1, max_v=4, reverse=True)
    assert treadmill.update([3.0, 3.9, 1.5, 2.0]) == pytest.approx([0, -9, -15, -20])


def test_a_slow_sampler_follows_a_fast_mouse():
    true_cm = np.arange(500) * 80 / 50
    position_cm = Treadmill(20, 50).update(true_cm / 20 % 1 * 5)
    assert position_cm == pytest.approx(true_cm)


@pytest.mark.parametrize("wrong", [{"cm_per_turn": 0}, {"rate_hz": np.nan}, {"min_v": 5}])
def test_impossible_settings_are_named(wrong):
    with pytest.raises(BadInput, match=next(iter(wrong))):
        Treadmill(**{"cm_per_turn": 50, "rate_hz": 1000, **wrong})
