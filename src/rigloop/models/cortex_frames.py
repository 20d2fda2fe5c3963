"""The virtual cortex as a microscope sees it: moving, noisy frames."""

from math import ceil, floor, sqrt

import numpy as np
from numpy.typing import NDArray

from rigloop.core.errors import BadInput
from rigloop.core.imaging import Mask, PlaneMasks
from rigloop.core.seeds import random_stream
from rigloop.models.cortex import NEUROPIL_SHARE, Floats, Glow
from rigloop.models.cortex_tuning import Tuning

COUNTS_PER_PHOTON = 20
MOTION_KEPT = 0.8
"""How much of one frame's shift is left in the next."""


class RenderedCortex:
    """Round cells on a mottled neuropil. The cells are dealt to the planes in order."""

    def __init__(
        self, tuning: Tuning, planes: int, size_px: int, motion_px: float, photons: float, seed: int
    ) -> None:
        self._size_px, self._motion_px, self._photons = size_px, motion_px, photons
        self._rng = random_stream(seed, "cortex frames")
        self._margin_px = size_px // 8
        self.shift_px = np.zeros(2)
        """How far the latest frame's content had moved (dy, dx)."""
        anatomy = random_stream(tuning.seed, "cortex anatomy")
        self.masks: list[PlaneMasks] = []
        self._canvases: list[tuple[NDArray[np.int64], Floats, Floats]] = []
        for members in np.array_split(np.arange(tuning.n_cells), planes):
            self._lay_out(members, tuning.place[members], anatomy)

    def frame(self, plane: int, glow: Glow) -> NDArray[np.int16]:
        step_px = self._rng.normal(0, self._motion_px * sqrt(1 - MOTION_KEPT**2), 2)
        limit_px = self._margin_px - 1
        self.shift_px = np.clip(MOTION_KEPT * self.shift_px + step_px, -limit_px, limit_px)
        owner, body, neuropil = self._canvases[plane]
        light = self._moved(body * glow.cells[owner] + neuropil * glow.neuropil)
        counts = self._rng.poisson(self._photons * light) * COUNTS_PER_PHOTON
        return np.minimum(counts, np.iinfo(np.int16).max).astype(np.int16)

    def _moved(self, canvas: Floats) -> Floats:
        for shift_px in self.shift_px:  # rows, then columns
            start, size = floor(self._margin_px - shift_px), self._size_px
            past = self._margin_px - shift_px - start
            canvas = ((1 - past) * canvas[start:][:size] + past * canvas[start + 1 :][:size]).T
        return np.ascontiguousarray(canvas)

    def _lay_out(self, members: NDArray[np.int64], place: Floats, rng: np.random.Generator) -> None:
        size, margin = self._size_px, self._margin_px
        centres_px, pitch_px = _spread(place, size)
        if pitch_px < 7:
            raise BadInput(
                f"{len(members)} cells do not fit a rendered plane of {size} pixels. "
                "Lower sim.cortex.cells, or raise sim.cortex.size_px or sim.cortex.planes."
            )
        radius_px = min(4.0, pitch_px / 4)
        centres_px += rng.uniform(-1, 1, centres_px.shape) * (pitch_px / 2 - radius_px - 1)
        owner = np.zeros((size + 2 * margin,) * 2, np.int64)
        body = np.zeros(owner.shape)
        cells = {}
        dy, dx = np.mgrid[-5:6, -5:6].reshape(2, -1)
        for cell, (y_px, x_px) in zip(members.tolist(), centres_px, strict=True):
            y, x = round(y_px) + dy, round(x_px) + dx
            cover = np.clip(radius_px + 0.5 - np.hypot(y - y_px, x - x_px), 0, 1)
            y, x, cover = y[cover > 0], x[cover > 0], cover[cover > 0]
            owner[y + margin, x + margin], body[y + margin, x + margin] = cell, cover
            cells[cell] = Mask(y, x, cover)
        neuropil = _mottle(len(body), rng) * (1 - (1 - NEUROPIL_SHARE) * body)
        self._canvases.append((owner, body, neuropil))
        at_rest = (body + 0.6 * neuropil)[margin:-margin, margin:-margin].astype(np.float32)
        self.masks.append(PlaneMasks("the virtual cortex", cells, (), (size, size), at_rest))


def _spread(place: Floats, size_px: int) -> tuple[Floats, float]:
    """A site of a square grid for each cell, near its place, and the grid's pitch."""
    across = max(1, ceil(sqrt(len(place))))
    pitch_px = 0.9 * size_px / across
    sites = np.empty_like(place)
    for row, cells in enumerate(np.array_split(np.argsort(place[:, 0]), across)):
        sites[cells, 0] = row
        sites[cells[np.argsort(place[cells, 1])], 1] = np.arange(len(cells))
    return 0.05 * size_px + (sites + 0.5) * pitch_px, pitch_px


def _mottle(size_px: int, rng: np.random.Generator) -> Floats:
    """Smooth unevenness about 1."""
    cycles = np.hypot(*np.meshgrid(np.fft.rfftfreq(size_px), np.fft.fftfreq(size_px)))
    spectrum = np.fft.rfft2(rng.normal(size=(size_px, size_px))) * np.exp(-((cycles / 0.12) ** 2))
    grain = np.fft.irfft2(spectrum, (size_px, size_px))
    return np.asarray(np.maximum(1 + 0.15 * grain / grain.std(), 0.1))
