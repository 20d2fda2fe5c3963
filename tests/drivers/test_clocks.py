import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigloop.drivers.clocks import RESONATOR, DeviceClock, SampleClock

MS, SECOND = 10**6, 10**9
SHORTEST_DELAY_NS = 400_000


def arrivals(true_ns, rng, stall=None):
    """USB passes data on once a millisecond, and the PC is sometimes busy."""
    delays_ns = rng.uniform(0, MS, len(true_ns)) + (rng.random(len(true_ns)) < 0.1) * 8 * MS
    arrived_ns = true_ns + SHORTEST_DELAY_NS + delays_ns
    if stall:
        arrived_ns[(arrived_ns > stall[0]) & (arrived_ns < stall[1])] = stall[1]
    return np.maximum.accumulate(arrived_ns).astype(np.int64).tolist()


@given(st.floats(-0.006, 0.006), st.integers(0, 1000))
def test_a_drifting_clock_is_followed_through_jitter_and_a_stall(drift, seed):
    device_ns = np.arange(0, 40 * SECOND, 50 * MS)
    true_ns = 1000 * SECOND + device_ns * (1 + drift)
    arrived_ns = arrivals(true_ns, np.random.default_rng(seed), (1025 * SECOND, 1028 * SECOND))
    clock, mapped_ns = DeviceClock(RESONATOR), []
    for stamp_ns, its_arrival_ns in zip(device_ns.tolist(), arrived_ns, strict=True):
        clock.observe(stamp_ns, its_arrival_ns)
        mapped_ns.append(clock.to_pc(stamp_ns))
        clock.refit(stamp_ns)
    errors_ns = np.abs(mapped_ns - true_ns - SHORTEST_DELAY_NS)
    assert (np.array(mapped_ns) <= np.array(arrived_ns) + 1).all()
    assert errors_ns[device_ns > 20 * SECOND].max() < 150_000
    assert errors_ns[device_ns > 3 * SECOND].max() < 1.5 * MS


def stream(true_ns, stall=None):
    """Times and the count of lost samples, for a stream that is read 20 samples at a time."""
    clock = SampleClock(1000)
    ends_ns = arrivals(true_ns[19::20], np.random.default_rng(0), stall)
    times_ns, lost = zip(*(clock.stamp(20, end_ns) for end_ns in ends_ns), strict=True)
    return np.concatenate(times_ns), sum(lost)


@pytest.mark.parametrize("drift", [-1e-4, 0, 1e-4])
def test_a_backlog_or_a_slow_crystal_is_not_taken_for_lost_samples(drift):
    true_ns = SECOND + np.arange(200_000) * MS * (1 + drift)
    times_ns, lost = stream(true_ns, stall=(60 * SECOND, 64 * SECOND))
    assert lost == 0
    assert (np.diff(times_ns) > 0).all()
    assert np.abs(times_ns - true_ns - SHORTEST_DELAY_NS)[5000:].max() < 300_000


@pytest.mark.parametrize("missing", [20, 500, 30_000])
def test_lost_samples_are_counted_and_later_times_are_right_again(missing):
    true_ns = np.delete(SECOND + np.arange(20_000 + missing) * MS, slice(9000, 9000 + missing))
    times_ns, lost = stream(true_ns)
    assert lost == missing
    assert np.abs(times_ns - true_ns - SHORTEST_DELAY_NS)[10_200:].max() < 300_000
