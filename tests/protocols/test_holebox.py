import numpy as np
import pytest

from rigloop.protocols.holebox import HoleBox
from tests.core.driving import Run
from tests.rigs.sessions import pokes, rehearse


def always(folder, *spans, duration_s=20):
    """Each trial starts at the first step that it can."""
    return rehearse(folder, inputs=pokes(*spans), trial_probability=1, duration_s=duration_s)


def test_the_light_comes_on_at_a_step_strictly_after_the_iti_began(tmp_path):
    session = always(tmp_path, (1.2, 2.0), (3.1, 3.3), duration_s=5)
    light = [(0.5, 1), (2.0, 0), (2.5, 1), (3.3, 0), (3.5, 1), (5, 0)]
    assert session.rows("output", "light") == light
    assert session.rows("output", "pellet") == [(1.2, 1), (1.25, 0), (3.1, 1), (3.15, 0)]
    assert session.trials["cut_off"].tolist() == [0, 0, 1]


def test_a_nose_already_in_the_hole_is_not_a_response(tmp_path):
    session = always(tmp_path, (0.2, 1.0), (1.5, 1.501))
    assert session.rows("output", "pellet")[0] == (1.5, 1)
    assert (session.measures["trials"], session.measures["iti_pokes"]) == (1, 1)


def test_no_trial_starts_at_the_sessions_very_end(tmp_path):
    assert always(tmp_path, duration_s=0.5).rows("output", "light") == []


def test_the_seven_measures_match_arithmetic_done_by_hand(tmp_path):
    iti = [(0.05, 0.1), (0.2, 0.35), (2.1, 2.2), (2.4, 2.45)]
    responses = [(1.0, 2.0), (4.0, 4.5)]  # The light comes on at 0.5, 2.5 and 5.
    cut_off = (19.0,)
    session = always(tmp_path, *sorted([*iti, *responses, cut_off]))
    response_time_s = (0.5 + 1.5 + 14) / 3
    assert session.measures == pytest.approx(
        {
            "trials": 3,
            "iti_pokes": 4,
            "response_time_s": response_time_s,
            "poke_duration_s": (0.05 + 0.15 + 0.1 + 0.05 + 1 + 0.5) / 6,
            "uneaten_pellets": None,
            "time_preference": (0.1 + 0.2) / 2 / response_time_s,
            "duration_preference": 0.75 / (0.35 / 4),
        }
    )
    assert session.rows("measure", "trials") == [(0, 0), (1, 1), (4, 2), (19, 3)]


def test_a_measure_with_nothing_to_average_is_missing(tmp_path):
    measures = always(tmp_path).measures
    assert (measures.pop("trials"), measures.pop("iti_pokes")) == (0, 0)
    assert list(measures.values()) == [None] * 5


def test_itis_are_whole_steps_with_a_mean_of_15_s():
    waits_s = []
    for seed in range(1500):
        run = Run(HoleBox, seed=seed).until(499)
        waits_s.append(run.levels("light")[0][0])
    assert np.all(np.array(waits_s) % 0.5 == 0)
    assert min(waits_s) == 0.5
    assert np.mean(waits_s) == pytest.approx(15, abs=3 * 14.75 / 1500**0.5)


def test_habituation_gives_pellets_on_the_grid_and_no_light(tmp_path):
    session = rehearse(tmp_path, "holebox-habituation", duration_s=6000)
    onsets = np.array([time_s for time_s, on in session.rows("output", "pellet") if on])
    assert session.rows("output", "light") == []
    assert np.all(onsets % 0.5 == 0)
    assert len(onsets) == pytest.approx(400, abs=60)


def test_the_virtual_mouse_accounts_for_every_pellet(tmp_path):
    session = rehearse(tmp_path)
    pellets = session.rewards["pellet"]
    assert pellets["earned"] == session.measures["trials"] > 5
    assert session.measures["uneaten_pellets"] == pellets["earned"] - pellets["taken"]
