"""From a frame to the PCA's scores through the pipeline that a session runs, in ms a sample.

A sample is one frame of each plane. Timing starts once the 60 s windows are full. Suite2p does only
rigid registration and extraction, in batches, and is not charged for moving the frames.
"""

from itertools import islice

from two_photon.timing import clock, print_table, times

# isort: split
import numpy as np
from imaging_traces import as_matrix, suite2p_traces
from two_photon.peers import peers
from two_photon.scenes import recording, round_masks

from rigloop.analysis_online.imaging.pipeline import ImagingPipeline
from rigloop.analysis_online.imaging.samples import Scanned
from rigloop.analysis_online.imaging.trials import TrialResponses
from rigloop.configs.imaging import ImagingSettings
from rigloop.core.imaging import PlaneMasks, Scan
from rigloop.core.time import ns

# Side, planes, cells in each, samples a second
SETTINGS = [(512, 1, 1000, 30), (256, 7, 50, 8.32), (512, 4, 250, 7.5), (512, 1, 10_000, 30)]
TIMED = 400


def times_ms(side, planes, masks, rate_hz):
    drawn = [PlaneMasks("benchmark", dict(enumerate(each))) for each in masks]
    scan = Scan(rate_hz, planes, shape=(side, side))
    signals, trials = {"state": "pc1"}, TrialResponses([], 1.0)
    pipeline = ImagingPipeline(scan, drawn, ImagingSettings(), signals, trials)
    n_samples = round(60 * rate_hz) + TIMED
    movies = [recording(each, side, n_samples, rate_hz, seed=n) for n, each in enumerate(masks)]
    volumes, taken = enumerate(zip(*movies, strict=True)), []
    while batch := list(islice(volumes, 20)):
        for sample, frames in batch:
            began = clock()
            for plane, frame in enumerate(frames):
                time_s = sample / rate_hz + plane * scan.frame_s
                scanned = Scanned(sample, plane, time_s, time_s + scan.frame_s)
                items = pipeline.add(scanned, frame, ns(scanned.end_s))
            taken.append(1000 * (clock() - began))
    assert any(getattr(item, "name", "") == "state" and item.value for item in items)
    return taken[-TIMED:]


def suite2p_ms(suite2p, side, masks, rate_hz):
    frames = np.array(list(recording(masks, side, 20, rate_hz)))
    motion = suite2p("suite2p_motion", reference=frames.mean(axis=0), frames=frames, most_px=8)
    return motion and motion["ms"] + suite2p_traces(suite2p, frames, as_matrix(masks, side))["ms"]


def main():
    rows = []
    with peers(__doc__) as (suite2p, _):
        for side, planes, n_cells, rate_hz in SETTINGS:
            masks = [round_masks(n_cells, side, seed) for seed in range(planes)]
            ms, worst_ms = np.percentile(times_ms(side, planes, masks, rate_hz), [50, 99])
            theirs = suite2p_ms(suite2p, side, masks[0], rate_hz) if n_cells <= 1000 else None
            name = f"{planes} × {side}², {planes * n_cells:,} cells, {rate_hz} Hz"
            peer = [planes * theirs, times(planes * theirs / ms)] if theirs else [None, None]
            rows.append([name, ms, worst_ms, *peer])
        print_table(["Recording", "ms", "99th percentile", "Suite2p", "Speed-up"], rows)


if __name__ == "__main__":
    main()
