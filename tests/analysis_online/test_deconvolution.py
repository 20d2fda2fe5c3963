import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage, optimize, signal

from rigloop.analysis_online import deconvolve
from rigloop.analysis_online.deconvolution import CausalDeconvolution
from rigloop.core.errors import BadInput


def fluorescence(spikes, decay):
    return signal.lfilter([1], [1, -decay], spikes, axis=0)


def least_squares(dff, decay):
    """The best non-negative jumps by scipy's general solver, and the trace that they make."""
    response = np.tril(linalg.toeplitz(decay ** np.arange(len(dff))))
    seen = np.isfinite(dff)
    jumps = optimize.nnls(response[seen][:, seen], dff[seen], maxiter=10_000)[0]
    return jumps, response[:, seen] @ jumps


def causally(dff, rate_hz, tau_s):
    live = CausalDeconvolution(dff.shape[1], rate_hz, tau_s)
    return np.array([live.update(sample) for sample in dff])


@pytest.mark.parametrize("method", [deconvolve, causally])
def test_clean_transients_give_back_their_spikes(method):
    spikes = np.random.default_rng(0).poisson(0.1, (500, 37)).astype(float)
    spikes[0] = 0
    got = method(fluorescence(spikes, np.exp(-1 / 12)), 8, 1.5)
    np.testing.assert_allclose(got, spikes, atol=1e-9)


@given(st.integers(1, 80), st.floats(0.02, 5), st.floats(0, 0.3), st.integers(0, 2**32))
def test_it_is_the_least_squares_fit_and_a_gap_is_only_a_gap(n, tau_s, missing, seed):
    rng, decay = np.random.default_rng(seed), np.exp(-1 / (10 * tau_s))
    dff = fluorescence(rng.poisson(0.1, n), decay) + rng.normal(0, 0.3, n)
    dff[1:][rng.random(n - 1) < missing] = np.nan
    got = deconvolve(dff, 10, tau_s)
    assert (np.isnan(got) == np.isnan(dff)).all()
    np.testing.assert_allclose(
        got[np.isfinite(dff)][1:], least_squares(dff, decay)[0][1:], atol=1e-6
    )


def test_live_activity_is_the_rise_above_the_fit_to_the_past():
    rng, decay = np.random.default_rng(0), np.exp(-1 / 8)
    dff = fluorescence(rng.poisson(0.3, 250), decay) + rng.normal(0, 0.3, 250)
    dff[100:103] = np.nan
    got = causally(dff[:, None], 8, 1)[:, 0]
    for t in range(1, 250, 3):
        rise = dff[t] - decay * least_squares(dff[:t], decay)[1][-1]
        assert got[t] == pytest.approx(np.maximum(rise, 0), abs=1e-6, nan_ok=True)


def test_it_gives_suite2ps_stored_spikes_from_suite2ps_own_baseline(data):
    f, neuropil, stored = (
        np.load(data / f"suite2p/plane0/{n}.npy").T for n in ("F", "Fneu", "spks")
    )
    f = f - 0.7 * neuropil
    smooth = ndimage.gaussian_filter1d(f, 10, axis=0)
    baseline = ndimage.maximum_filter1d(ndimage.minimum_filter1d(smooth, 60, axis=0), 60, axis=0)
    got = deconvolve(f - baseline, 1, 0.7)
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(got.T, stored.T, strict=True)) > 0.99


# What Suite2p 1.1.0's OASIS scores on the same samples. It differs from ours only in letting a
# trace start below zero.
OASIS = {
    ("DS13_102086", 8): 0.7638,
    ("DS13_102086", 30): 0.786,
    ("DS13_103753", 8): 0.8109,
    ("DS13_103753", 30): 0.8262,
    ("DS14_cell1B", 8): 0.82,
    ("DS14_cell1B", 30): 0.863,
    ("DS14_cell3C", 8): 0.7863,
    ("DS14_cell3C", 30): 0.8243,
}


@pytest.mark.parametrize(("name", "rate_hz"), OASIS)
def test_it_follows_recorded_spikes_as_well_as_oasis_does(data, name, rate_hz):
    cell = np.load(data / f"gcamp6s_spikes/{name}.npz")
    edges = np.arange(cell["t"][0], cell["t"][-1], 1 / rate_hz)
    dff = np.histogram(cell["t"], edges, weights=cell["dff"])[0] / np.histogram(cell["t"], edges)[0]
    spikes = np.histogram(cell["spike_times_s"], edges)[0].astype(float)

    def score(activity):
        smooth = ndimage.gaussian_filter1d([activity, spikes], 0.2 * rate_hz)
        return np.corrcoef(smooth)[0, 1]

    assert score(deconvolve(dff, rate_hz, 1.25)) >= OASIS[name, rate_hz] - 0.0005
    assert score(causally(dff[:, None], rate_hz, 1.25)[:, 0]) >= OASIS[name, rate_hz] - 0.11


@pytest.mark.parametrize("shape", [(0,), (1,), (9, 0), (0, 3), (9, 2, 3)])
def test_the_shape_is_kept(shape):
    assert deconvolve(np.ones(shape, np.float32), 30, 1).shape == shape


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(([1, 2], 0, 1), "rate_hz"), (([1, 2], 30, np.nan), "tau_s"), ((1, 30, 1), "single number")],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(BadInput, match=cause):
        deconvolve(*arguments)
