"""The paper's network: one layer of tanh units, trained by Levenberg and Marquardt's method.

SciPy's `least_squares` cannot stop this method early on held-out data, which a network needs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dposv

from rigloop.analysis_offline.results import Floats, Ints

HIDDEN_UNITS = 4
TRAININGS = 100
KEPT_SHARE = 0.1
VALIDATION_SHARE = 0.25
PATIENCE = 6
"""Training stops after so many steps that do not lower the error on the validation mice."""
MOST_STEPS = 100


@dataclass(frozen=True)
class Network:
    inner: Floats
    """(Inputs + 1) × hidden units. The last row is the bias."""
    outer: Floats
    """(Hidden units + 1) × outputs."""

    def hidden(self, x: Floats) -> Floats:
        return np.asarray(np.tanh(x @ self.inner[:-1] + self.inner[-1]))

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self.hidden(x) @ self.outer[:-1] + self.outer[-1])

    def error(self, x: Floats, y: Floats) -> float:
        miss = (self(x) - y).ravel()
        return float(miss @ miss)

    def moved(self, step: Floats) -> "Network":
        return Network(
            self.inner + step[: self.inner.size].reshape(self.inner.shape),
            self.outer + step[self.inner.size :].reshape(self.outer.shape),
        )

    def normal_equations(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """JᵀJ and Jᵀ(y − output), for the Jacobian J of the outputs by the weights.

        Each output's rows of J are the same numbers, scaled by column, so J is never built.
        """
        hidden, ones = self.hidden(x), np.ones((len(x), 1))
        slopes = np.hstack([x, ones])[:, :, None] * (1 - hidden**2)[:, None, :]
        shared = np.hstack([slopes.reshape(len(x), -1), hidden, ones])
        outputs = y.shape[1]
        columns = np.arange(shared.shape[1]).repeat(
            np.where(np.arange(shared.shape[1]) < self.inner.size, 1, outputs)
        )
        scale = np.vstack(
            [
                np.tile(self.outer[:-1], (len(self.inner), 1)),
                np.tile(np.eye(outputs), (len(self.outer), 1)),
            ]
        )
        miss = y - hidden @ self.outer[:-1] - self.outer[-1]
        curvature = (shared.T @ shared)[columns][:, columns] * (scale @ scale.T)
        return curvature, ((shared.T @ miss)[columns] * scale).sum(axis=1)


@dataclass(frozen=True)
class Committee:
    """The mean of the best networks."""

    networks: list[Network]

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.mean([network(x) for network in self.networks], axis=0))


def train_committee(
    x: Floats, y: Floats, mouse: Ints, rng: np.random.Generator, trainings: int = TRAININGS
) -> Committee:
    """`x` and `y` are standardised. Each network has its own start and its own validation mice."""
    mice = np.unique(mouse)
    networks = []
    for _ in range(trainings):
        validating = rng.choice(mice, round(VALIDATION_SHARE * len(mice)), replace=False)
        start = Network(
            rng.normal(0, 1 / np.sqrt(x.shape[1] + 1), (x.shape[1] + 1, HIDDEN_UNITS)),
            rng.normal(0, 0.01, (HIDDEN_UNITS + 1, y.shape[1])),
        )
        networks.append(_train(start, x, y, np.isin(mouse, validating)))
    networks.sort(key=lambda network: network.error(x, y))
    return Committee(networks[: max(1, round(KEPT_SHARE * trainings))])


def _train(network: Network, x: Floats, y: Floats, validating: NDArray[np.bool_]) -> Network:
    training, validation = (x[~validating], y[~validating]), (x[validating], y[validating])
    best, least, waited = network, network.error(*validation), 0
    error, damping = network.error(*training), float(len(x))
    for _ in range(MOST_STEPS):
        curvature, gradient = network.normal_equations(*training)
        while True:
            _, step, failed = dposv(curvature + damping * np.eye(len(gradient)), gradient)
            tried = network.moved(step)
            if not failed and (lower := tried.error(*training)) < error:
                break
            if (damping := 4 * damping) > 1e10:
                return best
        network, error, damping = tried, lower, damping / 3
        if (held_out := network.error(*validation)) < least:
            best, least, waited = network, held_out, 0
        elif (waited := waited + 1) == PATIENCE:
            break
    return best
