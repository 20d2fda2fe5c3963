"""The settings of the imaging analyses. Reading them imports neither numba nor scipy."""

from typing import Literal

from pydantic import Field

from rigloop.analysis_online.arrays import Floats
from rigloop.configs.schema import Schema


class PopulationSettings(Schema):
    """How fluorescence becomes ΔF/F, activity and PCA scores."""

    neuropil_factor: float = Field(default=0.7, ge=0, le=2)
    baseline_window_s: float = Field(default=60, gt=0, le=3600)
    baseline_percentile: float = Field(default=30, ge=0, le=100)
    tau_s: float = Field(default=1.25, gt=0, le=60)  # the indicator's decay; this suits GCaMP6s
    n_components: int = Field(default=10, ge=1, le=200)
    pca_window_s: float = Field(default=60, gt=0, le=3600)
    pca_input: Literal["dff", "zscore"] = "dff"

    def baseline_samples(self, rate_hz: float) -> int:
        return max(1, round(self.baseline_window_s * rate_hz))

    def without_neuropil(self, f_cell: Floats, f_neuropil: Floats) -> Floats:
        return f_cell - self.neuropil_factor * f_neuropil if self.neuropil_factor else f_cell
