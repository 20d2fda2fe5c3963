import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigloop.analysis_online import RollingBaseline
from rigloop.core.errors import BadInput


def awkward_traces(n, rng):
    """One cell each: noise, ramps, ties, a dead cell, a step, a sawtooth, gaps, a late start."""
    t = np.arange(n)
    gaps = np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n))
    gaps[n // 2 : n // 2 + n // 3] = np.nan
    columns = [rng.normal(size=n), t, -t, rng.integers(3, size=n), 0 * t, 1e6 * (t > n // 2)]
    columns += [t % 211, gaps, np.where(t < n // 2, np.inf, t), rng.normal(size=n).cumsum()]
    return np.column_stack(columns)


def numpy_baseline(f, t, window, percentile):
    recent = f[max(0, t + 1 - window) : t + 1]
    with warnings.catch_warnings(action="ignore"):
        return np.nanpercentile(np.where(np.isfinite(recent), recent, np.nan), percentile, axis=0)


@pytest.mark.parametrize(
    ("window", "percentile"),
    [(1, 30), (2, 50), (50, 30), (400, 30), (400, 0), (400, 100), (161, 8)],
)
def test_f0_is_numpys_percentile_of_the_window_at_every_sample(window, percentile):
    f = awkward_traces(2 * window + 200, np.random.default_rng(window))
    baseline = RollingBaseline(f.shape[1], window, percentile)
    got = [baseline.update(sample) for sample in f]
    expected = [numpy_baseline(f, t, window, percentile) for t in range(len(f))]
    np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)


@given(st.integers(1, 700), st.floats(0, 100), st.integers(0, 2**32))
def test_samples_may_come_singly_or_in_blocks_of_any_size(window, percentile, seed):
    rng = np.random.default_rng(seed)
    f = awkward_traces(1500, rng)
    baseline, got = RollingBaseline(f.shape[1], window, percentile), []
    while len(got) < len(f):
        block = f[len(got) :][: rng.integers(1, 70)]
        got.extend(
            baseline.update_many(block) if rng.random() < 0.5 else map(baseline.update, block)
        )
    for t in rng.integers(len(f), size=12):
        expected = numpy_baseline(f, t, window, percentile)
        np.testing.assert_allclose(got[t], expected, rtol=1e-9, atol=1e-9)


def test_the_callers_sample_is_left_alone():
    baseline, sample = RollingBaseline(1, 10), np.array([5.0])
    baseline.update([1])
    assert baseline.update(sample) == pytest.approx(1 + 0.3 * 4)
    assert sample[0] == 5


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: RollingBaseline(3, 0), "window"),
        (lambda: RollingBaseline(3, 499.2), "whole number"),
        (lambda: RollingBaseline(3, 10, 130), "0 to 100"),
        (lambda: RollingBaseline(10**6, 10**6), "Shorten"),
        (lambda: RollingBaseline(3, 10).update([1, 2]), "one value for each cell"),
        (lambda: RollingBaseline(1, 10).update(["a"]), "real numbers"),
        (lambda: RollingBaseline(3, 10).update_many([1, 2, 3]), "samples × 3 cells"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(BadInput, match=cause):
        mistake()


def test_a_window_may_be_seconds_times_a_rate_if_that_is_whole():
    baseline = RollingBaseline(1, window=0.1 * 20, percentile=50)
    assert [baseline.update([f])[0] for f in (1, 3, 9)] == [1, 2, 6]
    with pytest.raises(BadInput, match="whole number"):
        RollingBaseline(1, window=60 * 8.32)
