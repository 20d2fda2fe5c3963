"""The scatter matrix (covariance × samples) of a sliding window, as products with a vector."""

import numpy as np

from rigloop.analysis_online.arrays import Flags, Floats, Singles
from rigloop.analysis_online.compiled import kernel

BLOCK = 64  # rows are padded to a multiple of this, so that vector loops have no remainder
LARGEST = 1e15  # beyond it a square overflows single precision; such a value counts as missing
MAX_MATRIX_CELLS = 4096


class WindowScatter:
    """Keeps the window, its mean and its scatter, in single precision about each cell's level.

    With few cells the matrix itself is kept. With many, a pass over the window is cheaper.
    """

    def __init__(self, n_cells: int, window: int) -> None:
        self.width = -(-n_cells // BLOCK) * BLOCK
        self.n_samples = 0
        self.change = np.zeros((2, self.width))  # the last sample added u uᵀ and took away v vᵀ
        self.trace = 0.0
        self._rows = np.full((window, self.width), 0, np.float32)
        self._next = 0
        self._level = np.zeros(n_cells)
        self._known = np.zeros(n_cells, np.bool_)
        self._mean = np.zeros(self.width)  # about the level
        self._work = np.zeros((4, self.width), np.float32)  # u, v, a vector, its product
        self.keeps_matrix = n_cells <= min(window, MAX_MATRIX_CELLS)
        size = self.width * (self.width + BLOCK) // 2 if self.keeps_matrix else 0
        self._triangle = np.full(size, 0, np.float32)

    @property
    def mean(self) -> Floats:
        return self._level + self._mean[: len(self._level)]

    def push(self, sample: Floats) -> None:
        """Adds a sample, in which a missing value stands at its cell's mean.

        `multiply` must be called before the next one: it is what brings the matrix up to date.
        """
        full = self.n_samples == len(self._rows)
        self.trace += _exchange(
            sample,
            self._level,
            self._known,
            self._mean,
            self._rows[self._next],
            self.n_samples,
            full,
            self.change,
        )
        self._work[:2] = self.change
        self._next = (self._next + 1) % len(self._rows)
        self.n_samples += not full

    def multiply(self, vector: Floats) -> Singles:
        """The scatter matrix times `vector`, valid until the next call."""
        work = self._work
        work[2] = vector
        if not self.keeps_matrix:
            work[0] = self._mean
            _through_window(self._rows[: self.n_samples], work[0], work[2], work[3])
        else:
            _through_triangle(self._triangle, work[0], work[1], work[2], work[3])
        product: Singles = work[3]
        return product

    def recompute(self) -> None:
        """Clears the rounding that values far larger than the present ones have left behind."""
        rows = self._rows[: self.n_samples]
        middle = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        rows -= middle
        self._level += middle[: len(self._level)]
        self._mean = rows.mean(axis=0, dtype=np.float64)
        squares = np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
        self.trace = float((squares - len(rows) * self._mean**2).sum())
        if self.keeps_matrix:
            self._triangle[:] = self._work[:] = 0
            for row in rows:
                self._work[0] = row - self._mean
                self.multiply(self._mean)


@kernel
def _exchange(
    sample: Floats,
    level: Floats,
    known: Flags,
    mean: Floats,
    row: Singles,
    n: int,
    full: bool,
    change: Floats,
) -> float:
    """Welford's update for a sample in, then for `row` out. Returns the change of the trace."""
    gain_in, gain_out = (n / (n + 1)) ** 0.5, ((n + 1) / n) ** 0.5 if full else 0.0
    step_in, step_out = 1 / (n + 1), 1 / n if full else 0.0
    growth = 0.0
    for i in range(len(sample)):
        present = abs(sample[i]) < LARGEST
        if present and not known[i]:
            level[i], known[i] = sample[i], True
        old = row[i]
        row[i] = sample[i] - level[i] if present else mean[i]
        rise = row[i] - mean[i]
        between = mean[i] + rise * step_in
        mean[i] = between - (old - between) * step_out
        u, v = rise * gain_in, (old - between) * gain_out
        change[0, i], change[1, i] = u, v
        growth += u * u - v * v
    return growth


@kernel
def _through_triangle(triangle: Singles, u: Singles, v: Singles, x: Singles, out: Singles) -> None:
    """Adds u uᵀ − v vᵀ to the matrix, clears u and v, and multiplies by x, in one pass.

    Each row is stored up to the end of its block on the diagonal.
    """
    start = 0
    for j in range(len(x)):
        left = j // BLOCK * BLOCK
        row = triangle[start : start + left + BLOCK]
        start += left + BLOCK
        uj, vj, xj, total = u[j], v[j], x[j], np.float32(0)
        for i in range(left):
            value = row[i] + (uj * u[i] - vj * v[i])
            row[i] = value
            total += value * x[i]
            out[i] += value * xj
        for step in range(BLOCK):
            k = np.uint64(left + step)
            value = row[k] + (uj * u[k] - vj * v[k])
            row[k] = value
            total += value * x[k]
        out[j] = total
    for j in range(len(x)):
        u[j] = v[j] = 0


@kernel
def _through_window(rows: Singles, mean: Singles, x: Singles, out: Singles) -> None:
    """Σ (row − mean) ((row − mean) · x), reading each row from memory once."""
    for i in range(len(x)):
        out[i] = 0
    before = np.float32(0)
    for t in range(len(rows) + 1):
        row, previous = rows[t if t < len(rows) else 0], rows[t - 1 if t else 0]
        along = np.float32(0)
        for i in range(len(x)):
            along += (row[i] - mean[i]) * x[i]
            out[i] += (previous[i] - mean[i]) * before
        before = along
