"""F0: an exact percentile of each cell's recent fluorescence.

Only a band of values around the percentile is kept in order, with a count of those below it. Most
samples fall outside the band and cost two comparisons. The percentile moves by at most one place
per sample, so the cells can take turns to have their band cut afresh, and no sample waits for all.
"""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from rigloop.analysis_online.arrays import (
    Floats,
    Integers,
    check_window_fits,
    count,
    one_per_cell,
)
from rigloop.analysis_online.compiled import kernel
from rigloop.core.errors import BadInput

BAND = 160
TURN = 32  # samples between two looks at a cell's band
BELOW, HELD, VALID = range(3)  # a cell's counts: under its band, in it, and in the whole window


class RollingBaseline:
    """F0 per cell over the last `window` samples, as `numpy.percentile` gives it.

    Values that are not finite are left out. A cell with no other value has an F0 of NaN.
    """

    def __init__(self, n_cells: int, window: int, percentile: float = 30) -> None:
        self.n_cells = count(n_cells, "n_cells")
        self.window = count(window, "window")
        check_window_fits(self.n_cells, self.window)
        self._quantile = _quantile(percentile)
        self._recent = np.full((self.n_cells, self.window), np.inf)  # infinity: no value
        self._bands = np.full((self.n_cells, BAND + 1), 0.0)
        self._counts = np.zeros((self.n_cells, 3), np.int64)
        self._due = np.zeros(self.n_cells, np.int64)
        self._seen = 0

    def update(self, f: ArrayLike) -> Floats:
        """Takes one value per cell, and returns F0 with it included."""
        sample = one_per_cell(f, self.n_cells, "f")
        self._advance(sample[None])
        return sample

    def update_many(self, f: ArrayLike) -> Floats:
        """What `update` would return for each row of `f` (samples × cells), but faster."""
        samples = np.array(f, np.float64, order="C")
        if samples.shape[1:] != (self.n_cells,):
            raise BadInput(f"f has shape {samples.shape}. Give samples × {self.n_cells} cells.")
        self._advance(samples[:0])  # every cell takes its turn now, and again after each block
        for start in range(0, len(samples), TURN):
            self._advance(samples[start : start + TURN])
        return samples

    def _advance(self, samples: Floats) -> None:
        state = (self._bands, self._counts, self._quantile)
        if n_due := _slide(samples, self._seen, self._recent, *state, self._due):
            cells = self._due[:n_due]
            ordered = self._recent[cells]
            ordered.sort()
            _cut_bands(cells, ordered, *state)
        self._seen += len(samples)


def _quantile(percentile: object) -> float:
    if not isinstance(percentile, Real) or not 0 <= float(percentile) <= 100:
        raise BadInput(f"percentile is {percentile!r}. Give a number from 0 to 100.")
    return float(percentile) / 100


@kernel
def _slide(  # noqa: C901 (one loop, as calls between kernels cost more than the work)
    samples: Floats,
    seen: int,
    recent: Floats,
    bands: Floats,
    counts: Integers,
    quantile: float,
    due: Integers,
) -> int:
    """Overwrites `samples` with F0. Lists in `due` the cells that need a new band, and counts them.

    No more than `TURN` samples may come at once.
    """
    n_due = 0
    first_slot = seen % recent.shape[1]
    for cell in range(len(recent)):
        below, held, valid = counts[cell, BELOW], counts[cell, HELD], counts[cell, VALID]
        slot, place = first_slot, int(quantile * (valid - 1)) - below
        for t in range(len(samples)):
            old, new = recent[cell, slot], samples[t, cell]
            new = new if abs(new) < np.inf else np.inf
            recent[cell, slot] = new
            slot = slot + 1 if slot + 1 < recent.shape[1] else 0

            if old < np.inf:
                valid -= 1
                low, high = bands[cell, 0], bands[cell, held - 1]
                below -= old < low
                if (old >= low) & (old <= high):
                    held -= 1
                    i, carried = held, high
                    while carried != old:
                        i -= 1
                        carried, bands[cell, i] = bands[cell, i], carried

            if new < np.inf:
                under = (below > 0) & (new < bands[cell, 0])
                over = (below + held < valid) & (new > bands[cell, held - 1])
                valid += 1
                below += under
                if not (under | over):
                    i = held
                    while i > 0 and bands[cell, i - 1] > new:
                        bands[cell, i] = bands[cell, i - 1]
                        i -= 1
                    bands[cell, i] = new
                    held += 1

            rank = quantile * (valid - 1)
            if held > BAND:  # give up the end that is farther from the percentile
                held = BAND
                if rank - below > BAND // 2:
                    below += 1
                    for i in range(BAND):
                        bands[cell, i] = bands[cell, i + 1]
            place = int(rank) - below
            lower, upper = bands[cell, place], bands[cell, place + (place + 1 < held)]
            samples[t, cell] = lower + (upper - lower) * (rank - int(rank)) if valid else np.nan

        counts[cell, BELOW], counts[cell, HELD], counts[cell, VALID] = below, held, valid
        if len(samples) != 1 or (seen + cell) % TURN == 0:
            short_below = below > 0 and place < TURN + 2
            if short_below or (below + held < valid and held - place < TURN + 3):
                due[n_due] = cell
                n_due += 1
    return n_due


@kernel
def _cut_bands(
    cells: Integers, ordered: Floats, bands: Floats, counts: Integers, quantile: float
) -> None:
    for row in range(len(cells)):
        cell = cells[row]
        valid = counts[cell, VALID]
        below = max(0, int(quantile * (valid - 1)) - BAND // 2)
        held = min(BAND, valid - below)
        counts[cell, BELOW], counts[cell, HELD] = below, held
        for i in range(held):
            bands[cell, i] = ordered[row, below + i]
