import numpy as np
import pytest

from rigloop.core.stimuli import Bar, Grating, Grey, Movie
from rigloop.models.cortex import VirtualCortex
from rigloop.models.cortex_tuning import Tuning


def firing_hz(stimulus, seed=0, **treatment):
    """Each cell's mean rate over 200 s, with the stimulus shown again every second."""
    cortex = VirtualCortex(Tuning(50, 7, **treatment), 5.0, seed)
    for time_s in range(200):
        cortex.see(time_s, stimulus)
    return np.mean([cortex.step().spikes for _ in range(1000)], axis=0) * 5


def test_a_gain_scales_what_is_evoked_and_leaves_spontaneous_firing_alone():
    rest = firing_hz(Grey())
    np.testing.assert_array_equal(firing_hz(Grey(), gain=0.5), rest)
    full, half = ((firing_hz(Grating(), gain=gain) - rest).sum() for gain in (1, 0.5))
    assert half / full == pytest.approx(0.5, abs=0.05)


def test_a_rotation_moves_the_tuning_curves_round_and_keeps_the_movies_drive():
    before, after = Tuning(400, 7), Tuning(400, 7, rotation_deg=45)
    expected_hz = np.roll(before.truth()["tuning_hz"], 1, axis=1)
    np.testing.assert_allclose(after.truth()["tuning_hz"], expected_hz)
    a, b = (np.ravel([each.rate_hz(Movie(), t) for t in range(30)]) for each in (before, after))
    assert np.linalg.norm(b) == pytest.approx(np.linalg.norm(a), rel=0.1)
    assert 0.3 < np.corrcoef(a, b)[0, 1] < 0.8


def test_two_days_with_one_cortex_seed_have_the_same_cells_and_their_own_noise():
    monday, tuesday = (firing_hz(Grating(), seed) for seed in (1, 2))
    assert 0.95 < np.corrcoef(monday, tuesday)[0, 1] < 1


def test_a_cell_fires_most_as_the_bar_crosses_its_receptive_field():
    tuning, times_s = Tuning(50, 7), np.linspace(0, 11.99, 600)
    peak_s = times_s[np.argmax([tuning.rate_hz(Bar(), t) for t in times_s], axis=0)]
    bar_deg = -63 + 126 * peak_s / 12  # a 20° bar, from off one side of a 106° screen
    truth = tuning.truth()
    assert bar_deg[truth["tuned"]] == pytest.approx(truth["azimuth_deg"][truth["tuned"]], abs=0.3)


def test_a_sample_follows_only_what_was_shown_before_its_time():
    blind, seeing = (VirtualCortex(Tuning(50, 7), 10.0, 0) for _ in range(2))
    seeing.see(1.0, Grating())
    same = [np.array_equal(blind.step().cells, seeing.step().cells) for _ in range(12)]
    assert same == [True] * 11 + [False]
