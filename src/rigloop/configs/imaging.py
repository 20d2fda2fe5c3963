"""An experiment's `[imaging]` and `[sim.cortex]` tables."""

from pathlib import Path
from typing import Annotated, Any, Literal

from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rigloop.configs.schema import Schema

Rate = Annotated[float, Field(ge=0.01, le=2000)]
Window = Annotated[float, Field(gt=0, le=3600)]
Planes = Annotated[int, Field(ge=1, le=100)]


class PopulationSettings(Schema):
    """How fluorescence becomes ΔF/F, activity and PCA scores."""

    neuropil_factor: float = Field(default=0.7, ge=0, le=2)
    baseline_window_s: Window = 60.0
    baseline_percentile: float = Field(default=30, ge=0, le=100)
    tau_s: float = Field(default=1.25, gt=0, le=60)
    """The indicator's decay time. The default suits GCaMP6s."""
    n_components: int = Field(default=10, ge=1, le=200)
    pca_window_s: Window = 60.0
    pca_input: Literal["dff", "zscore"] = "dff"

    def baseline_samples(self, rate_hz: float) -> int:
        return max(1, round(self.baseline_window_s * rate_hz))

    def attributes(self, rate_hz: float, planes: int) -> dict[str, Any]:
        """Those of the group that holds the results."""
        settings = self.model_dump_json(include=set(PopulationSettings.model_fields))
        return {"rate_hz": rate_hz, "planes": planes, "settings": settings}

    def without_neuropil(self, f_cell: NDArray[Any], f_neuropil: NDArray[Any]) -> NDArray[Any]:
        return f_cell - self.neuropil_factor * f_neuropil if self.neuropil_factor else f_cell


class ImagingSettings(PopulationSettings):
    """Where the cells are and how a recording is read, as well."""

    live: bool = True
    """False stores only the frame table."""
    rois: Path | tuple[Path, ...] | None = None
    """A Suite2p folder, an ImageJ ROI set or a label image; or one for each plane."""
    tile_px: Annotated[int, Field(ge=2)] = 16
    """The side of the tiles that stand in for cells where there are no `rois`."""
    channel: PositiveInt | None = None
    """As ScanImage numbers it. By default, the first one saved."""
    rate_hz: Rate | None = None
    """Samples a second of each plane, for a recording that states no rate or a wrong one."""
    planes: Planes | None = None
    """How many planes are interleaved in a recording that does not say."""
    dataset: str | None = None
    """Which array of an HDF5 file is the movie, if it holds several."""
    motion_correction: bool = True
    align_masks: bool = True
    """Whether the masks are moved on to today's field."""
    reference_frames: Annotated[int, Field(ge=1, le=1000)] = 30
    """How many of each plane's first frames make the reference for motion correction."""


class CortexSettings(Schema):
    """The virtual cortex of a rehearsal."""

    cells: Annotated[int, Field(ge=1, le=50_000)] = 300
    rate_hz: Rate = 8.32
    seed: NonNegativeInt | None = None
    """Fixes the cells, so that two days can have the same ones. By default, the session's."""
    treatment: Literal["none", "gain", "rotation"] = "none"
    gain: NonNegativeFloat = 0.5
    """What the `gain` treatment multiplies evoked responses by."""
    rotation_deg: float = 30.0
    """How far the `rotation` treatment turns each cell's preference."""
    render: bool = False
    """Whether it gives moving, noisy frames, in place of ready traces."""
    planes: Planes = 1
    size_px: Annotated[int, Field(ge=32, le=2048)] = 256
    motion_px: NonNegativeFloat = 1.5
    """The standard deviation of the rendered field's motion along each axis."""
    photons: PositiveFloat = 10.0
    """From one pixel of a resting cell in one rendered frame."""
