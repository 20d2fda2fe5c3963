"""Motion correction beside its peers: time per frame, and rms error per axis in pixels."""

from pathlib import Path

from two_photon.timing import print_table, timed, times

# isort: split
import numpy as np
import tifffile
from two_photon.peers import peers
from two_photon.scenes import moved_frames, moved_movie

from rigloop.analysis_online import MotionCorrector

REAL_MOVIE = Path(__file__).parents[2] / "shared/data/two_photon_movie/demoMovie.tif"


def scenes():
    yield "512², 5 photons, ±8 px", 8, moved_frames((512, 512), 5, 8, 40)
    yield "512², 0.5 photons, ±51 px", 51, moved_frames((512, 512), 0.5, 51, 40)
    yield "256², 5 photons, ±8 px", 8, moved_frames((256, 256), 5, 8, 100)
    yield "256², 0.5 photons, ±25 px", 25, moved_frames((256, 256), 0.5, 25, 100)
    yield "256², boutons, 0.5 photons", 8, moved_frames((256, 256), 0.5, 8, 100, radius_px=1.5)
    yield "173 × 301, 2 photons, ±17 px", 17, moved_frames((173, 301), 2, 17, 100)
    if REAL_MOVIE.exists():
        yield "Real movie, 50 × 70, ±5 px", 5, moved_movie(tifffile.imread(REAL_MOVIE)[::10], 5)


def main():
    rows = []
    with peers(__doc__) as (suite2p, caiman):
        others = {
            "OpenCV phase": (suite2p, "opencv_phase"),
            "OpenCV template": (suite2p, "opencv_template"),
            "scikit-image": (suite2p, "scikit_image"),
            "Suite2p": (suite2p, "suite2p_motion"),
            "CaImAn": (caiman, "caiman_motion"),
        }
        for name, most_px, (reference, frames, truth) in scenes():
            arrays = {"reference": reference, "frames": frames, "most_px": most_px}
            results = {peer: run(job, **arrays) for peer, (run, job) in others.items()}
            corrector = MotionCorrector(reference)
            corrector.warm_up()
            shifts, times_ms = timed(corrector.estimate, list(frames) * 10)
            ms, worst_ms = np.percentile(times_ms, [50, 99])
            found = {peer: result for peer, result in results.items() if result}
            row = [name, ms, worst_ms, error_px(shifts[: len(truth)], truth)]
            if found:
                best_ms, fastest = min((float(r["ms"]), peer) for peer, r in found.items())
                least, truest = min((error_px(r["shifts"], truth), p) for p, r in found.items())
                row += [
                    f"{best_ms:.3g} ({fastest})",
                    times(best_ms / ms),
                    f"{least:.3f} ({truest})",
                ]
            rows.append(row + [None] * (7 - len(row)))
        headings = ["Frames", "ms", "99th percentile", "Error"]
        print_table([*headings, "Fastest peer, ms", "Speed-up", "Least error of a peer"], rows)


def error_px(shifts, truth):
    return float(np.sqrt(np.mean((shifts - truth) ** 2)))


if __name__ == "__main__":
    main()
