"""Follows the leading eigenvectors of a sliding window's scatter matrix.

The basis is a few vectors wider than asked. Beside it are kept the matrix within the basis and each
vector's residual, the part of its product with the matrix that points out of the basis; a sample
changes both in a known way. A step adds the direction in which the residuals are largest, solves
the small eigenproblem and drops the weakest vector. Steps go on until the residuals are small.
"""

import numpy as np

from rigloop.analysis_online.arrays import Floats, Singles
from rigloop.analysis_online.compiled import kernel
from rigloop.analysis_online.scatter import WindowScatter

SPARE_VECTORS = 6
TOLERANCE = 1e-3  # on Σ residual² / eigenvalue, as a share of the variance captured
SPARE_WEIGHT = 0.3
EXPLORE = 0.02
STEPS_PER_VECTOR = 4  # the most that one sample may take
COLLAPSE = 1e-3  # a fall in variance after which single precision's rounding would show


class LeadingSubspace:
    """`vectors[:rank]` and `values[:rank]` are the eigenvectors and eigenvalues, largest first."""

    def __init__(self, n_cells: int, rank: int, window: int) -> None:
        self.scatter = WindowScatter(n_cells, window)
        self.rank = rank
        self._size = size = min(n_cells, rank + SPARE_VECTORS)
        self._whole = size == n_cells
        # Vectors, then residuals. The last row of each is for the direction being tried.
        self._state = np.zeros((2, size + 1, self.scatter.width))
        self._spare = np.zeros_like(self._state)
        cosines = np.cos(np.outer(np.arange(size), np.arange(n_cells) + 0.5) * np.pi / n_cells)
        self._state[0, :size, :n_cells] = cosines / np.linalg.norm(cosines, axis=1, keepdims=True)
        self._within = np.zeros((size + 1, size + 1))
        self._errors = np.zeros(size)
        self._scratch = np.zeros((2, size))
        self.values = np.zeros(size)
        self._peak = 0.0
        self.steps = 0

    @property
    def vectors(self) -> Floats:
        vectors: Floats = self._state[0]
        return vectors

    def update(self, sample: Floats) -> None:
        self.scatter.push(sample)
        _apply_change(self._state, self._within, self.scatter.change, self._scratch)
        self._converge()
        captured = self.values[: self.rank].sum()
        if captured < COLLAPSE * self._peak:
            self._recompute()
            self._peak = captured = self.values[: self.rank].sum()
        self._peak = max(self._peak, captured)

    def _converge(self) -> None:
        explore = EXPLORE
        _weigh_residuals(self._state, self._within, self.rank, self._errors)
        for _ in range(STEPS_PER_VECTOR * self._size):
            self.steps += 1
            found = _choose_direction(
                self._state, self._errors, self.scatter.change, explore, self._scratch
            )
            product = self.scatter.multiply(self._state[0, -1])
            _border(self._state, self._within, product, self.rank, found)
            values, turn = np.linalg.eigh(self._within)
            _keep_leading(values, turn, self._state, self._spare, self._within, self.values)
            self._state, self._spare = self._spare, self._state
            error = _weigh_residuals(self._state, self._within, self.rank, self._errors)
            if not found or error <= TOLERANCE:
                return
            explore = 0.0

    def _recompute(self) -> None:
        self.scatter.recompute()
        vectors = self._state[0, :-1]
        products = np.array([self.scatter.multiply(each).astype(np.float64) for each in vectors])
        self._within[:-1, :-1] = within = np.einsum("ik,jk->ij", products, vectors)
        self._state[1, :-1] = products - np.einsum("ij,jk->ik", within, vectors)
        self._converge()


@kernel
def _apply_change(state: Floats, within: Floats, change: Floats, along: Floats) -> None:
    """Adds u uᵀ − v vᵀ, and leaves in `change` the parts of u and v outside the basis."""
    size, width = state.shape[1] - 1, state.shape[2]
    for j in range(size):
        a = b = 0.0
        for i in range(width):
            a += state[0, j, i] * change[0, i]
            b += state[0, j, i] * change[1, i]
        along[0, j], along[1, j] = a, b
        for i in range(width):
            change[0, i] -= a * state[0, j, i]
            change[1, i] -= b * state[0, j, i]
    for j in range(size):
        a, b = along[0, j], along[1, j]
        for i in range(width):
            state[1, j, i] += a * change[0, i] - b * change[1, i]
        for k in range(size):
            within[j, k] += a * along[0, k] - b * along[1, k]


@kernel
def _weigh_residuals(state: Floats, within: Floats, rank: int, errors: Floats) -> float:
    """Estimates the variance that each vector has yet to gain. Returns their share in all."""
    captured = 1e-300
    for j in range(rank):
        captured += abs(within[j, j])
    total = 0.0
    for j in range(len(errors)):
        square = 0.0
        for i in range(state.shape[2]):
            square += state[1, j, i] * state[1, j, i]
        errors[j] = square / (abs(within[j, j]) + 1e-4 * captured)
        errors[j] *= 1.0 if j < rank else SPARE_WEIGHT
        total += errors[j]
    return total / captured


@kernel
def _choose_direction(
    state: Floats, errors: Floats, outside: Floats, explore: float, scratch: Floats
) -> bool:
    """Puts a unit vector outside the basis in its last row, or zeros if there is none to try."""
    size, width = len(errors), state.shape[2]
    worst = 0
    for j in range(size):
        worst = j if errors[j] > errors[worst] else worst
    # Residuals cannot show activity in cells that the basis has never touched; the sample can.
    a = b = 0.0
    for i in range(width):
        a += outside[0, i] * outside[0, i]
        b += outside[1, i] * outside[1, i]
    a, b = explore * a**0.5, explore * b**0.5
    new = state[0, size]
    for i in range(width):
        new[i] = state[1, worst, i] + a * outside[0, i] + b * outside[1, i]
    for attempt in range(2):
        before = after = 0.0
        for i in range(width):
            before += new[i] * new[i]
        for j in range(size):
            along = 0.0
            for i in range(width):
                along += state[0, j, i] * new[i]
            for i in range(width):
                new[i] -= along * state[0, j, i]
        for i in range(width):
            after += new[i] * new[i]
        if after > 0.5 * before and after > 1e-200:
            scale = after**-0.5
            for i in range(width):
                new[i] *= scale
            return True
    for i in range(width):
        new[i] = 0.0
    return False


@kernel
def _border(state: Floats, within: Floats, product: Singles, rank: int, found: bool) -> None:
    """Extends the small matrix and the residuals to the new direction, given its product."""
    size, width = state.shape[1] - 1, state.shape[2]
    new, residual = state[0, size], state[1, size]
    for i in range(width):
        residual[i] = product[i]
    scale = 1e-300
    for j in range(size + 1):
        coupling = along = 0.0
        for i in range(width):
            coupling += state[1, j, i] * new[i]
            along += state[0, j, i] * residual[i]
        if j < size:
            for i in range(width):
                state[1, j, i] -= coupling * new[i]
        for i in range(width):
            residual[i] -= along * state[0, j, i]
        within[j, size] = within[size, j] = coupling
        scale += abs(within[j, j]) if j < size else 0.0
    for j in range(rank):  # on a tie, as between directions with no variance, the leaders stay
        within[j, j] += 1e-12 * scale
    if not found:
        within[size, size] = -2 * scale


@kernel
def _keep_leading(
    values: Floats, turn: Floats, state: Floats, out: Floats, within: Floats, kept: Floats
) -> None:
    """Turns the basis to the small matrix's eigenvectors, largest first, without the last."""
    size = len(kept)
    for j in range(size):
        for k in range(size):
            within[j, k] = 0.0
        within[j, j] = kept[j] = values[size - j]
        for i in range(state.shape[2]):
            out[0, j, i] = out[1, j, i] = 0.0
        for k in range(size + 1):
            weight = turn[k, size - j]
            for i in range(state.shape[2]):
                out[0, j, i] += weight * state[0, k, i]
                out[1, j, i] += weight * state[1, k, i]
