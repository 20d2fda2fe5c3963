"""Notices dead cells and bleaching."""

import numpy as np

from rigloop.analysis_online.population import PopulationSample
from rigloop.core.events import Item, warning
from rigloop.core.imaging import Cells

NAMED = 8
LEAST_SAMPLES = 15
"""Before which a cell with no activity may only be quiet."""
BLEACHED = 0.75
"""The share of its first baseline that the typical cell has left."""


class CellHealth:
    def __init__(self, cells: Cells) -> None:
        self._told = np.zeros(len(cells), bool)
        self._latest: PopulationSample | None = None
        self._first_f0: float | None = None
        self._told_share = 1.0
        self._samples = 0

    def add(self, sample: PopulationSample) -> None:
        is_seen = bool(np.isfinite(sample.scores[0]))
        self._samples += is_seen
        if self._latest is None or is_seen:
            self._latest = sample

    def check(self, now_ns: int) -> list[Item]:
        """Warns when there are new dead cells, and each time another quarter has bleached."""
        if self._latest is None:
            return []
        return [*self._dead(self._latest, now_ns), *self._bleaching(self._latest, now_ns)]

    def _dead(self, sample: PopulationSample, now_ns: int) -> list[Item]:
        flat = np.isfinite(sample.f) & np.isnan(sample.zscore) & (self._samples >= LEAST_SAMPLES)
        never_seen = np.isnan(sample.f0) & np.isfinite(sample.scores[0])
        dead = sample.no_baseline | flat | never_seen | self._told
        if np.array_equal(dead, self._told):
            return []
        self._told, cells = dead, np.flatnonzero(dead)
        more = f" and {len(cells) - NAMED} more" if len(cells) > NAMED else ""
        names = ", ".join(map(str, cells[:NAMED])) + more
        sentence = (
            f"Dead cells, with a flat trace or no positive baseline: {names}. Where they have no "
            "ΔF/F it is stored as missing, and the other cells are not affected."
        )
        return [warning(now_ns, "dead_cells", sentence)]

    def _bleaching(self, sample: PopulationSample, now_ns: int) -> list[Item]:
        alive = sample.f0[sample.f0 > 0]
        if not len(alive):
            return []
        f0 = float(np.median(alive))
        self._first_f0 = self._first_f0 or f0
        share = f0 / self._first_f0
        if share > BLEACHED * self._told_share:
            return []
        self._told_share = share
        sentence = (
            f"The cells' baseline has fallen to {share:.0%} of what it was at the start. That is "
            "bleaching, or water lost from under the objective."
        )
        return [warning(now_ns, "bleaching", sentence)]
