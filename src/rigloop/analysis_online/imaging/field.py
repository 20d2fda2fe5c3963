"""Turns each plane's frames into traces, and watches the quality of the pictures."""

from collections.abc import Sequence
from math import isnan, nan, sqrt
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rigloop.analysis_online.arrays import Floats
from rigloop.analysis_online.imaging.landmarks import Landmarks
from rigloop.analysis_online.imaging.masks import TILES
from rigloop.analysis_online.imaging.placement import Placement, place
from rigloop.analysis_online.imaging.quality import PlaneQuality
from rigloop.analysis_online.motion import MotionCorrector
from rigloop.analysis_online.reference import build_reference
from rigloop.analysis_online.traces import TraceExtractor
from rigloop.configs.imaging import ImagingSettings
from rigloop.core.events import Event, Item, Rows
from rigloop.core.imaging import Mask, PlaneMasks, Scan

USUAL_GAIN = 0.05
# Over the root of the pixel count: what the best of many shifts gives a frame of pure noise.
BEST_BY_CHANCE, USUAL_BY_CHANCE = 7.5, 5.5
LIT = 3
"""An open shutter gives at least this many times the contrast of a closed one."""
LEAST_LIT = 3
SURE_MATCH = 0.3


def warm_up(dtypes: Sequence[DTypeLike]) -> None:
    """Compiles all that frames of these types will need, before their size is known."""
    image = np.random.default_rng(0).random((64, 64))
    mask = Mask(np.array([9]), np.array([9]), np.ones(1))
    for dtype in (*dtypes, np.float32):
        MotionCorrector(image).warm_up(dtype)
        TraceExtractor([mask], image.shape).warm_up(dtype)


class Plane:
    def __init__(
        self, index: int, scan: Scan, masks: PlaneMasks, settings: ImagingSettings
    ) -> None:
        assert scan.shape is not None
        self._index, self._masks, self._settings = index, masks, settings
        self._extractor = None
        if masks.cells:
            has_neuropil = masks.source != TILES and settings.neuropil_factor > 0
            cells = list(masks.cells.values())
            self._extractor = TraceExtractor(cells, scan.shape, has_neuropil, masks.rejected)
        self.quality = PlaneQuality(index, scan)
        self.reference = np.full(scan.shape, nan, np.float32)
        self.placement = Placement()
        self._corrector: MotionCorrector | None = None
        self._landmarks: Landmarks | None = None
        self._contrast = 0.0
        """Of the frames that made the reference."""
        self._lit_frames: list[NDArray[Any]] = []
        """For a new reference, if that was made in the dark."""
        self._chance = min(0.08, 1 / sqrt(scan.shape[0] * scan.shape[1]))
        self._usual_match = 0.0
        self._judged = 0
        """Frames since those that made the reference, which match it by their own noise."""
        self._usual_px = (0.0, 0.0)

    def learn(self, frames: Sequence[NDArray[Any]], now_ns: int) -> list[Item]:
        """Make the reference, and find the masks on it. With only blank frames, that must wait."""
        if not (frames := [frame for frame in frames if not _is_blank(frame)]):
            return []
        contrasts = [_contrast(frame) for frame in frames]
        used = _steady(contrasts)
        self._contrast, self._lit_frames = float(np.median(contrasts[used])), []
        if self._settings.motion_correction:
            self.reference = build_reference(np.array(frames[used]))
        else:
            self.reference = np.nan_to_num(np.mean(frames[used], axis=0, dtype=np.float32))
        self._corrector, self._judged = MotionCorrector(self.reference), -len(frames)
        self._landmarks = Landmarks(self.reference)
        self.quality.begin(self.reference, len(frames))
        if self._masks.source == TILES or not self._masks.cells:
            return []
        self.placement = place(self._masks, self.reference, self._settings.align_masks)
        if not self.placement.is_poor:
            return []
        sentence = (
            f"The masks from {self._masks.source} match plane {self._index} poorly (r = "
            f"{self.placement.match:.2f}), and are used where they were drawn. Check that this is "
            "the same field, depth and zoom."
        )
        return [self.quality.warning(now_ns, "poor_mask_match", sentence)]

    def measure(
        self, frame: NDArray[Any], time_s: float, now_ns: int
    ) -> tuple[tuple[Floats, Floats] | None, tuple[float, float], list[Item]]:
        """F and neuropil, the frame's shift, and any news. A blank frame gives None and NaN."""
        items: list[Item] = []
        if len(self._lit_frames) >= self._settings.reference_frames:
            items += self._learn_again(time_s, now_ns)
        dy, dx = self._find(frame)
        items += self.quality.add(frame, (dy, dx), time_s, now_ns)
        if isnan(dy) or self._extractor is None:
            return None, (dy, dx), items
        masks_dy, masks_dx = self.placement.shift_px
        return self._extractor.extract(frame, (dy + masks_dy, dx + masks_dx)), (dy, dx), items

    def _find(self, frame: NDArray[Any]) -> tuple[float, float]:
        """A frame that matches nowhere is taken to be where the recent ones were."""
        if self._corrector and self._settings.motion_correction:
            (dy, dx), match = self._corrector.estimate(frame), self._corrector.match
        else:
            dy, dx, match = nan if _is_blank(frame) else 0.0, 0.0, float(bool(self._corrector))
        if isnan(dy):
            return nan, nan
        if self._outshines_reference(frame, match):
            self._lit_frames.append(frame)
            self._usual_px = (0.0, 0.0)
        else:
            self._lit_frames.clear()
            if self._landmarks and self._is_believable(match):
                dy, dx = self._landmarks.check(frame, (dy, dx))
                y, x = self._usual_px
                self._usual_px = y + USUAL_GAIN * (dy - y), x + USUAL_GAIN * (dx - x)
                return dy, dx
        self.quality.unmatched += 1
        return self._usual_px

    def _outshines_reference(self, frame: NDArray[Any], match: float) -> bool:
        """Never once frames have matched it, so a flash of light cannot replace a good one."""
        if match >= SURE_MATCH or self._usual_match >= USUAL_BY_CHANCE * self._chance:
            return False
        return self._corrector is None or _contrast(frame) > LIT * self._contrast

    def _learn_again(self, time_s: float, now_ns: int) -> list[Item]:
        items = self.learn(self._lit_frames, now_ns)
        sentence = (
            f"Plane {self._index} was dark at the start, so its reference was made again at "
            f"{time_s:.1f} s. Dark frames that were not blank also lower the first baselines."
        )
        return [self.quality.warning(now_ns, "late_reference", sentence), *items]

    def _is_believable(self, match: float) -> bool:
        """A weak match counts in a dim field, as long as most frames do better than noise."""
        self._judged += 1
        if self._judged <= 0:
            return match >= USUAL_BY_CHANCE * self._chance
        self._usual_match += max(USUAL_GAIN, 1 / self._judged) * (match - self._usual_match)
        is_usual = USUAL_BY_CHANCE * self._chance <= self._usual_match <= 2 * match
        return is_usual or match >= BEST_BY_CHANCE * self._chance


class Field:
    """All the planes."""

    def __init__(self, scan: Scan, masks: Sequence[PlaneMasks], settings: ImagingSettings) -> None:
        self.planes = [Plane(index, scan, each, settings) for index, each in enumerate(masks)]

    @property
    def mask_shifts_px(self) -> Floats:
        return np.array([plane.placement.shift_px for plane in self.planes])

    def learn(self, frames: Sequence[tuple[int, NDArray[Any]]], now_ns: int) -> list[Item]:
        """`frames` are the first ones, each with its plane."""
        items: list[Item] = []
        for index, plane in enumerate(self.planes):
            items += plane.learn([frame for its, frame in frames if its == index], now_ns)
        columns = {
            "plane": np.arange(len(self.planes)),
            "reference": np.array([plane.reference for plane in self.planes]),
            "mask_shift_px": self.mask_shifts_px,
            "mask_match": np.array([plane.placement.match for plane in self.planes]),
        }
        return [Rows("imaging/planes", columns), *items]

    def finish(self, now_ns: int) -> list[Item]:
        items = [item for plane in self.planes for item in plane.quality.report(now_ns, last=True)]
        count = sum(plane.quality.frames for plane in self.planes)
        squares = sum(plane.quality.square_px for plane in self.planes)
        rms_px = sqrt(squares / count) if count else None
        return [*items, Event(now_ns, "measure", "motion_rms_px", rms_px)]


def _steady(contrasts: Sequence[float]) -> slice:
    """The frames since the shutter opened. If so few as to be a flash, the ones before."""
    for first in range(1, len(contrasts)):
        if LIT * max(contrasts[:first]) < min(contrasts[first:]):
            return slice(first, None) if len(contrasts) - first >= LEAST_LIT else slice(first)
    return slice(None)


def _contrast(frame: NDArray[Any]) -> float:
    some = frame[:: len(frame) // 64 + 1]
    some = some[np.isfinite(some)]
    return float(some.std(dtype=np.float64)) if len(some) else 0.0


def _is_blank(frame: NDArray[Any]) -> bool:
    return not np.fmax.reduce(frame, axis=None) > np.fmin.reduce(frame, axis=None)
