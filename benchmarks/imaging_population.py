"""The rolling baseline, the rolling PCA and deconvolution beside their peers, in ms a sample."""

from two_photon.timing import print_table, timed, times

# isort: split
import numpy as np
from scipy import linalg
from sklearn.decomposition import PCA, IncrementalPCA
from two_photon.peers import peers
from two_photon.scenes import calcium

from rigloop.analysis_online import RollingBaseline, RollingPCA, deconvolve

WINDOW, TIMED, COMPONENTS = 1800, 900, 10


def row(step, times_ms, peer, peer_ms, agreement):
    ms, worst_ms = np.percentile(times_ms, [50, 99]) if len(times_ms) > 1 else (times_ms[0], None)
    return [step, ms, worst_ms, peer, peer_ms, peer_ms and times(peer_ms / ms), agreement]


def baseline_rows(name, dff):
    f = 100 * (1 + dff) * 0.5 ** (np.arange(len(dff))[:, None] / 36_000)  # halves in 20 minutes
    results, times_ms = timed(RollingBaseline(f.shape[1], WINDOW).update, f)
    window = np.ascontiguousarray(f[-WINDOW:].T)  # numpy's faster layout
    exact, numpy_ms = timed(lambda w: np.percentile(w, 30, axis=1), [window] * 3)
    agreement = f"within {np.abs(results[-1] - exact[0]).max():.0e}"
    yield row(f"Baseline, {name}", times_ms[WINDOW:], "numpy.percentile", min(numpy_ms), agreement)


def pca_rows(name, x):
    pca = RollingPCA(x.shape[1], COMPONENTS, WINDOW)
    incremental = IncrementalPCA(COMPONENTS).partial_fit(x[:100])
    timed(pca.update, x[:WINDOW])
    times_ms, incremental_ms = [], []
    for part in np.split(x[WINDOW:], 9):
        times_ms += timed(pca.update, part)[1]
        rows = part[:20, None]
        incremental_ms += timed(lambda s: incremental.partial_fit(s).transform(s), rows)[1]
    refit_ms = min(timed(PCA(COMPONENTS, svd_solver="randomized").fit, [x[-WINDOW:]] * 2)[1])
    kept = variance_kept(pca, x)
    yield row(f"PCA, {name}", times_ms, "IncrementalPCA", np.median(incremental_ms), kept)
    yield ["", "", "", "randomised refit", refit_ms, times(refit_ms / np.median(times_ms)), ""]


def artefact_rows(name, x):
    """The samples just after one that outweighed the whole window has left it."""
    x = x[: WINDOW + 150].copy()
    x[50] += 1e4
    pca = RollingPCA(x.shape[1], COMPONENTS, WINDOW)
    pca.warm_up()
    times_ms = timed(pca.update, x)[1][WINDOW + 50 :]
    yield row(f"PCA, {name}, after an artefact", times_ms, None, None, variance_kept(pca, x))
    yield ["", "", f"{max(times_ms):.3g} at most", "", "", "", ""]


def variance_kept(pca, x):
    window = x[-WINDOW:] - x[-WINDOW:].mean(axis=0)
    gram = window @ window.T if x.shape[1] > WINDOW else window.T @ window
    exact = linalg.eigvalsh(gram)[-COMPONENTS:].sum()
    return f"{((window @ pca.components_.T) ** 2).sum() / exact:.2%} of exact variance"


def deconvolution_rows(name, dff, suite2p):
    dff = dff.astype(np.float32)
    theirs = suite2p("suite2p_oasis", dff=dff, rate_hz=30, tau_s=1.25)
    results, times_ms = timed(lambda traces: deconvolve(traces, 30, 1.25), [dff] * 3)
    # Suite2p lets a trace start below zero, which only its first jumps can tell.
    later = np.s_[len(dff) // 2 :]
    agreement = theirs and f"within {np.abs(results[0] - theirs['activity'])[later].max():.0e}"
    peer_ms = theirs and float(theirs["ms"]) / len(dff)
    yield row(f"Deconvolution, {name}", [min(times_ms) / len(dff)], "Suite2p", peer_ms, agreement)


def main():
    rows = []
    with peers(__doc__) as (suite2p, _):
        for n_cells in (1000, 10_000):
            name, dff = f"{n_cells:,} cells", calcium(WINDOW + TIMED, n_cells)
            rows += [*baseline_rows(name, dff), *pca_rows(name, dff)]
            if n_cells == 1000:
                rows += artefact_rows(name, dff)
                rows += pca_rows(
                    "1,000 of pure noise", np.random.default_rng(0).normal(size=dff.shape)
                )
                rows += deconvolution_rows(name, dff, suite2p)
        headings = ["Step", "ms", "99th percentile", "Peer", "Its ms", "Speed-up", "Agreement"]
        print_table(headings, rows)


if __name__ == "__main__":
    main()
