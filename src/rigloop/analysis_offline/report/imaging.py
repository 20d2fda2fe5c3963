"""The plots of a session's imaging. Only a bounded part of a large recording is read."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import h5py
import numpy as np

from rigloop.analysis_offline.pages import BLUE, ORANGE, Page
from rigloop.analysis_offline.report.behaviour import POINTS, Draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CELLS = 128
MOST_SAMPLES = 200_000


def plot_imaging(page: Page, file: h5py.File) -> None:
    if "imaging/dff" not in file or not file["imaging/dff"].size:
        return
    imaging = file["imaging"]
    page.heading("Imaging")
    samples, cells = imaging["dff"].shape
    times_s = imaging["time_s"][:MOST_SAMPLES]
    caption = "Live ΔF/F, at its highest in each moment, and the rolling PCA's first scores."
    caption += f" The first {MOST_CELLS} of {cells:,} cells." * (cells > MOST_CELLS)
    caption += f" The first {MOST_SAMPLES:,} of {samples:,} samples." * (samples > MOST_SAMPLES)
    with page.figure(caption, 2, 1, 2.1, sharex=True, height_ratios=[2, 1]) as (top, bottom):
        step = 1 + len(times_s) // POINTS
        dff = imaging["dff"][:MOST_SAMPLES, :MOST_CELLS]
        peaks = np.fmax.reduceat(dff, np.arange(0, len(dff), step))
        high = np.percentile(np.r_[0.1, peaks[np.isfinite(peaks)]], 99)
        extent = (times_s[0], max(times_s[-1], times_s[0] + 1e-3), dff.shape[1] - 0.5, -0.5)
        style = {"aspect": "auto", "interpolation": "nearest", "cmap": "magma"}
        image = top.imshow(peaks.T, vmin=0, vmax=max(high, 0.1), extent=extent, **style)  # type: ignore[arg-type]
        top.figure.colorbar(image, ax=top, label="ΔF/F", pad=0.01)
        top.set_ylabel("Cell")
        if "pca/scores" in imaging:
            for index, scores in enumerate(imaging["pca/scores"][:MOST_SAMPLES:step, :3].T):
                bottom.plot(times_s[::step], scores, linewidth=0.6, label=f"PC{index + 1}")
            bottom.legend(loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0.2)
        bottom.set(xlabel="Time (s)", ylabel="Score")
    wanted: dict[str, Callable[[h5py.Group, Axes], None]] = {
        "planes/reference": _field,
        "shifts": _motion,
        "tuning/curves": _tuning,
        "tuning/gosi": partial(_histogram, "tuning/gosi", "Orientation selectivity", "gOSI"),
        "movie/reliability": partial(_histogram, "movie/reliability", "Movie", "Reliability"),
    }
    draws: list[Draw] = [
        partial(draw, imaging) for name, draw in wanted.items() if len(imaging.get(name, ()))
    ]
    if draws:
        with page.figure("Over the whole session.", len(draws), 4, 2.7) as axes:
            for panel, draw in zip(axes, draws, strict=True):
                draw(panel)


def _field(imaging: h5py.Group, panel: "Axes") -> None:
    reference = imaging["planes/reference"][0]
    low, high = np.nanpercentile(reference, [1, 99.5])
    panel.imshow(reference, cmap="gray", vmin=low, vmax=high)
    cells = imaging["cells"]
    own = cells["plane"][:] == imaging["planes/plane"][0]
    panel.plot(cells["x_px"][:][own], cells["y_px"][:][own], ".", color=ORANGE, markersize=2)
    panel.set(title="First plane, with its cells", xticks=[], yticks=[])


def _motion(imaging: h5py.Group, panel: "Axes") -> None:
    shifts = imaging["shifts"]
    step = 1 + len(shifts) // POINTS
    panel.plot(np.arange(0, len(shifts), step), shifts[::step], linewidth=0.5, label=["y", "x"])
    panel.set(title="Motion", xlabel="Frame", ylabel="Shift (pixels)")
    panel.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def _tuning(imaging: h5py.Group, panel: "Axes") -> None:
    curves = imaging["tuning/curves"][-1]
    directions_deg = imaging["tuning"].attrs["directions_deg"]
    peaks = np.fmax.reduce(curves, axis=1)
    curves = curves[peaks > 0] / peaks[peaks > 0, None]
    if len(curves):
        ordered = curves[np.argsort(np.nanargmax(curves, axis=1))]
        panel.imshow(ordered, aspect="auto", interpolation="nearest", cmap="magma", vmin=0)
    ticks = range(0, len(directions_deg), 1 + len(directions_deg) // 9)
    panel.set_xticks(ticks, [f"{directions_deg[tick]:g}" for tick in ticks])
    panel.set(title="Tuning, scaled to each peak", xlabel="Direction (°)")
    panel.set_ylabel("Cells, by preferred direction")


def _histogram(column: str, title: str, label: str, imaging: h5py.Group, panel: "Axes") -> None:
    values = imaging[column][-1]
    counts, edges = np.histogram(values[np.isfinite(values)], bins=20)
    panel.stairs(counts, edges, fill=True, color=BLUE)
    panel.set(title=title, xlabel=label, ylabel="Cells")
