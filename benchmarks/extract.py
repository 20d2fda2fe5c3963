"""Frame in to PCA score out, beside Suite2p's registration and extraction; and `rigloop extract`.

The first table times the imaging part of a session, a frame at a time: motion, traces, baseline,
ΔF/F, deconvolution, z-score, PCA, quality checks, and the rows to store. Suite2p only finds each
whole-pixel shift and extracts traces, in batches.
"""

from two_photon.timing import print_table, timed, times

# isort: split
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import tifffile
from imaging_traces import as_matrix, suite2p_traces
from two_photon.peers import peers
from two_photon.scenes import recording, round_masks

from rigloop.configs.imaging import ImagingSettings
from rigloop.core.imaging import Frame, PlaneMasks, Scan
from rigloop.core.time import ns
from rigloop.drivers.microscope.interface import Microscope, MicroscopeSettings
from rigloop.rigs.imaging.part import Imaging

DISTINCT_FRAMES = 100
SCANS = [  # planes, pixels a side, cells in each plane, samples a second
    (1, 512, 1000, 30),
    (7, 256, 50, 8.32),
    (4, 512, 250, 7.5),
    (1, 512, 10_000, 30),
]


class InMemory(Microscope):
    simulated, pixel_types = True, ("int16",)

    def __init__(self, scan, movie):
        super().__init__("memory", MicroscopeSettings(), ImagingSettings())
        self.scan, self.movie, self.count = scan, movie, 0
        self.order = np.random.default_rng(0).integers(len(movie), size=100_000)

    def open(self):
        self.due_ns = ns(self.scan.frame_s)

    def read(self, now_ns):
        if now_ns < self.due_ns:
            return None
        self.count += 1
        self.due_ns = ns((self.count + 1) * self.scan.frame_s)
        pixels = self.movie[self.order[self.count]]
        return Frame(self.count, (self.count - 1) * self.scan.frame_s, pixels)


def per_sample(planes, side_px, cells, rate_hz, suite2p):
    masks = round_masks(cells, side_px)
    movie = np.array(list(recording(masks, side_px, DISTINCT_FRAMES, rate_hz)))
    microscope = InMemory(Scan(rate_hz, planes, shape=(side_px, side_px)), movie)
    part = Imaging(microscope, [PlaneMasks("", dict(enumerate(masks)))] * planes, {"state": "pc1"})
    part.open()
    part.start(0)
    filling, timing = round(60 * rate_hz), 600  # samples; the windows are full when timing begins
    frames = range((filling + timing) * planes)
    each_ms = timed(lambda _: len(part.advance(microscope.due_ns)), frames)[1]
    ms, worst_ms = np.percentile(np.reshape(each_ms, (-1, planes))[filling:].sum(axis=1), [50, 99])
    row = [
        f"{planes} × {side_px}²",
        f"{planes * cells:,}",
        ms,
        worst_ms,
        f"{ms * rate_hz / 10:.1f} %",
    ]
    if side_px != 512 or cells > 3000:
        return [*row, None, None]
    motion = suite2p("suite2p_motion", reference=movie.mean(axis=0), frames=movie[:20], most_px=14)
    if not motion:
        return [*row, None, None]
    their_ms = planes * float(
        motion["ms"] + suite2p_traces(suite2p, movie[:20], as_matrix(masks))["ms"]
    )
    return [*row, their_ms, times(their_ms / ms)]


def whole_command(folder, n_frames):
    masks, labels = round_masks(1000, 512), np.zeros((512, 512), np.uint16)
    for label, mask in enumerate(masks, 1):
        labels[mask.y, mask.x] = label
    tifffile.imwrite(folder / "labels.tif", labels)
    distinct = list(recording(masks, 512, DISTINCT_FRAMES, 30))
    frames = (distinct[k] for k in np.random.default_rng(0).integers(len(distinct), size=n_frames))
    movie = folder / "movie.tif"
    tifffile.imwrite(movie, frames, shape=(n_frames, 512, 512), dtype=np.int16)
    options = [
        "--rois",
        folder / "labels.tif",
        "--rate-hz",
        "30",
        "--out",
        folder / f"{n_frames}.h5",
    ]
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "rigloop", "extract", movie, *options]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError("rigloop extract failed")
    wall_s = time.perf_counter() - began
    size = f"{movie.stat().st_size / 1e9:.2f}"
    return [f"{n_frames:,}", size, wall_s, n_frames / wall_s, peak / 1e6]


def main():
    with peers(__doc__) as (suite2p, _):
        rows = [per_sample(*scan, suite2p) for scan in SCANS]
    headings = ["Planes", "Cells", "ms a sample", "99th percentile", "Share of a core"]
    print_table([*headings, "Suite2p", "Speed-up"], rows)
    with tempfile.TemporaryDirectory() as folder:
        rows = [whole_command(Path(folder), n_frames) for n_frames in (100, 3000)]
    print_table(
        ["Frames of 512², 1,000 cells", "GB", "Seconds", "Frames a second", "Peak MB"], rows
    )


if __name__ == "__main__":
    main()
