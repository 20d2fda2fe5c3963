"""The virtual cortex in place of a microscope, as ready traces or as frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import convert
from numpy.typing import NDArray

from rigloop.configs.imaging import CortexSettings, ImagingSettings
from rigloop.core.events import Event, Item, Rows
from rigloop.core.imaging import Cells, Frame, Scan
from rigloop.core.stimuli import Stimulus
from rigloop.core.time import ns, seconds
from rigloop.drivers.microscope.interface import Microscope, MicroscopeSettings
from rigloop.models.cortex import VirtualCortex
from rigloop.models.cortex_frames import RenderedCortex
from rigloop.models.cortex_tuning import DEFAULT_HALF_FIELD_DEG, Tuning


class VirtualMicroscope(Microscope):
    """Stores what is true under `/cortex`: the cells' tuning and spikes, and the motion."""

    simulated = True
    pixel_types = ("int16",)

    def __init__(
        self,
        cortex: CortexSettings,
        imaging: ImagingSettings,
        seed: int,
        half_field_deg: tuple[float, float] = DEFAULT_HALF_FIELD_DEG,
    ) -> None:
        super().__init__("the virtual cortex", MicroscopeSettings(), imaging)
        tuning = Tuning(
            cortex.cells,
            seed if cortex.seed is None else cortex.seed,
            cortex.gain if cortex.treatment == "gain" else 1.0,
            cortex.rotation_deg if cortex.treatment == "rotation" else 0.0,
            half_field_deg,
        )
        self._cortex = VirtualCortex(tuning, cortex.rate_hz, seed)
        self._rendered = None
        size_px, planes = cortex.size_px, min(cortex.planes, cortex.cells)
        if cortex.render:
            self._rendered = RenderedCortex(
                tuning, planes, size_px, cortex.motion_px, cortex.photons, seed
            )
            self.masks = self._rendered.masks
            self._scan = Scan(cortex.rate_hz, planes, shape=(size_px, size_px))
        else:
            numbers = np.arange(cortex.cells)
            plane = numbers * planes // cortex.cells
            cells = Cells(plane, numbers, *(tuning.place * size_px).T.copy())
            self._scan = Scan(cortex.rate_hz, planes, cells=cells)
        self.scan = self._scan
        self.due_ns = ns(self._scan.frame_s)
        self._count = 0
        attrs = {"seed": tuning.seed, "treatment": cortex.treatment}
        self._news: list[Item] = [Rows("cortex/cells", tuning.truth(), attrs)]
        self._spikes: list[NDArray[Any]] = []
        self._shifts: list[NDArray[Any]] = []

    def open(self) -> None:
        """There is nothing to reach."""

    def notice(self, event: Event) -> None:
        if event.kind == "flip":
            self._cortex.see(seconds(event.happened_ns), convert(event.value, Stimulus))

    def read(self, now_ns: int) -> Frame | None:
        scan = self._scan
        if self.due_ns is None or now_ns < self.due_ns:
            return None
        self._count += 1
        self.due_ns = ns((self._count + 1) / scan.slots / scan.rate_hz)
        _, plane = scan.place(self._count)
        if plane == 0:
            self._glow = self._cortex.step()
            self._spikes.append(np.minimum(self._glow.spikes, 255).astype(np.uint8))
            if not self._rendered:
                self._traces = self._cortex.measure(self._glow)
        values: NDArray[Any]
        if self._rendered:
            values = self._rendered.frame(plane, self._glow)
            self._shifts.append(self._rendered.shift_px)
        else:
            assert scan.cells is not None
            values = self._traces[:, scan.cells.in_plane(plane)]
        return Frame(self._count, (self._count - 1) / scan.slots / scan.rate_hz, values)

    def news(self, now_ns: int) -> Sequence[Item]:
        items, self._news = self._news, []
        if self._spikes:
            stop = self._scan.place(self._count)[0] + 1
            time_s = np.arange(stop - len(self._spikes), stop) / self._scan.rate_hz
            items.append(Rows("cortex", {"time_s": time_s, "spikes": np.array(self._spikes)}))
        if self._shifts:
            items.append(Rows("cortex/motion", {"shifts_px": np.array(self._shifts)}))
        self._spikes, self._shifts = [], []
        return items
