"""The compiled loops over sequences. `first` marks each sequence's first bout.

Model choice fits hundreds of small hidden Markov models, where a general library's cost for each
sequence and iteration outweighs the arithmetic.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rigloop.analysis_offline.results import Floats, Ints
from rigloop.analysis_online.compiled import kernel

Flags = NDArray[np.bool_]


@kernel
def count_shuffled(
    codes: Ints, first: Flags, phase: Ints, order: Ints, start: Ints, draws: Floats, counts: Ints
) -> None:
    """Shuffles `codes` within pools, which are runs of `order` that begin at `start`."""
    for k in range(len(codes)):
        one, other = order[k], order[start[k] + int(draws[k] * (k - start[k] + 1))]
        codes[one], codes[other] = codes[other], codes[one]
    for t in range(len(codes)):
        if not first[t]:
            counts[phase[t], codes[t - 1], codes[t]] += 1


@kernel
def forward(
    symbols: Ints, first: Flags, start: Floats, switch: Floats, emit: Floats, belief: Floats
) -> float:
    """The log-likelihood. Fills `belief` with P(phase | the sequence so far)."""
    phases, log_likelihood, product = len(start), 0.0, 1.0
    for t in range(len(symbols)):
        total = 0.0
        for j in range(phases):
            prior = 0.0
            if first[t]:
                prior = start[j]
            else:
                for i in range(phases):
                    prior += belief[t - 1, i] * switch[i, j]
            belief[t, j] = prior * emit[j, symbols[t]]
            total += belief[t, j]
        inverse = 1 / total
        for j in range(phases):
            belief[t, j] *= inverse
        product *= total
        if product < 1e-200:  # one log for hundreds of bouts
            log_likelihood, product = log_likelihood + math.log(product), 1.0
    return log_likelihood + math.log(product)


@kernel
def backward(
    symbols: Ints,
    first: Flags,
    switch: Floats,
    belief: Floats,
    starts: Floats,
    switches: Floats,
    emits: Floats,
    before: Floats,
) -> None:
    """Turns `belief` into P(phase | the whole sequence), and adds up the expected counts.

    `before` is room for one row of it.
    """
    phases = len(starts)
    for t in range(len(symbols) - 1, -1, -1):
        for j in range(phases):
            emits[j, symbols[t]] += belief[t, j]
            starts[j] += belief[t, j] * first[t]
        if first[t]:
            continue
        for i in range(phases):
            before[i], belief[t - 1, i] = belief[t - 1, i], 0.0
        for j in range(phases):
            prior = 0.0
            for i in range(phases):
                prior += before[i] * switch[i, j]
            share = belief[t, j] / prior
            for i in range(phases):
                both = before[i] * switch[i, j] * share
                switches[i, j] += both
                belief[t - 1, i] += both
