"""Markov chains over behaviours, and tests of them. Behaviours are numbered from 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.analysis_offline.results import Floats, Ints

SHUFFLES = 1000


@dataclass(frozen=True)
class Chains:
    """Sequences laid end to end."""

    codes: Ints
    first: NDArray[np.bool_]
    """Whether each bout begins a sequence, so that no transition leads to it."""
    behaviours: int

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], behaviours: int) -> "Chains":
        first = np.concatenate([np.arange(len(each)) == 0 for each in sequences])
        return cls(np.concatenate(sequences).astype(np.int64), first, behaviours)

    def only(self, bouts: NDArray[np.bool_]) -> "Chains":
        """`bouts` marks whole sequences."""
        return Chains(self.codes[bouts], self.first[bouts], self.behaviours)

    @cached_property
    def pairs(self) -> Ints:
        """from × behaviours + to, for the transition into each bout. Meaningless where `first`."""
        return np.roll(self.codes, 1) * self.behaviours + self.codes

    @property
    def transitions(self) -> int:
        return int((~self.first).sum())

    def counts(self, phase: Ints | None = None, phases: int = 1) -> Ints:
        """Phases × from × to. `phase` gives that of the transition into each bout."""
        size = self.behaviours**2
        cells = self.pairs if phase is None else phase * size + self.pairs
        counts = np.bincount(cells[~self.first], minlength=phases * size)
        return counts.reshape(phases, self.behaviours, self.behaviours)

    def after_first(self, code: int) -> Ints:
        """1 for each bout that follows its sequence's first bout of `code`, and 0 until then."""
        seen = np.cumsum(self.codes == code) - (self.codes == code)
        return np.asarray(seen > seen[self.first][np.cumsum(self.first) - 1], np.int64)


def probabilities(counts: NDArray[Any]) -> Floats:
    """P(to | from) = n(from → to) / n(from). NaN for a behaviour that nothing followed."""
    with np.errstate(invalid="ignore"):
        return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def shuffle_percentiles(
    chains: Chains, rng: np.random.Generator, phase: Ints, phases: int, switch_at: int | None = None
) -> Floats:
    """Where each transition's probability lies among shuffled sequences, from 0 to 100.

    Bouts are shuffled within their own sequence and phase. Ties count half. The bout of
    `switch_at` that ends the first phase stays there, since that is what defines the phase.
    """
    from rigloop.analysis_offline.sequences.kernels import count_shuffled

    observed = probabilities(chains.counts(phase, phases))
    pools = np.cumsum(chains.first) * phases + phase
    pools[(chains.codes == switch_at) & (phase == 0)] *= -1
    order = np.argsort(pools, kind="stable")
    pool_start = np.searchsorted(pools[order], pools[order])
    codes = chains.codes.copy()
    below, defined = np.zeros_like(observed), np.zeros_like(observed)
    for _ in range(SHUFFLES):
        counts = np.zeros(observed.shape, np.int64)
        draws = rng.random(len(codes))
        count_shuffled(codes, chains.first, phase, order, pool_start, draws, counts)
        shuffled = probabilities(counts)
        below += (shuffled < observed) + 0.5 * (shuffled == observed)
        defined += np.isfinite(shuffled + observed)
    with np.errstate(invalid="ignore"):
        return 100 * below / defined


def compare_matrices(counts: Ints) -> dict[str, float]:
    """Anderson and Goodman's χ² that groups × from × to counts all come from one chain."""
    from scipy.special import chdtrc

    by_group, by_next = counts.sum(axis=2, keepdims=True), counts.sum(axis=0, keepdims=True)
    expected = by_group * by_next / np.maximum(by_next.sum(axis=2, keepdims=True), 1)
    possible = expected > 0
    chi2 = float((((counts - expected) ** 2)[possible] / expected[possible]).sum())
    groups, followers = (by_group > 0).sum(axis=(0, 2)), (by_next > 0).sum(axis=(0, 2))
    freedom = int(((groups - 1) * (followers - 1))[groups > 0].sum())
    return {
        "chi2": chi2,
        "degrees_of_freedom": freedom,
        "p": float(chdtrc(freedom, chi2)) if freedom else np.nan,
        "cells_expecting_under_5": int((expected[possible] < 5).sum()),
    }


def leave_one_animal_out(first: Floats, last: Floats) -> Floats:
    """Animals × 2 discriminant scores of each animal's two matrices: below 0 reads as first.

    Each animal is scored by a discriminant, and z-scores, that only the others have shaped.
    """
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    matrices = np.stack([first, last], axis=1).reshape(len(first), 2, -1)
    scores = np.zeros((len(first), 2))
    for animal, own in enumerate(matrices):
        others = np.ma.masked_invalid(np.delete(matrices, animal, axis=0).reshape(-1, own.shape[1]))
        mean, spread = others.mean(axis=0), others.std(axis=0)
        train, test = (np.ma.filled((each - mean) / spread, 0.0) for each in (others, own))
        if not train.any():
            continue
        # There are more transitions than sessions: work in the sessions' span, and shrink.
        span = np.linalg.svd(train, full_matrices=False)[2].T
        discriminant = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5)
        discriminant.fit(train @ span, np.arange(len(train)) % 2)
        scores[animal] = discriminant.decision_function(np.nan_to_num(test) @ span)
    return scores
