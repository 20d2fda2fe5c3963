"""All of a session's randomness, from its one seed."""

import numpy as np


def random_stream(seed: int, name: str) -> np.random.Generator:
    """A generator of its own for each name, so that one part's draws never shift another's."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(name.encode())))
