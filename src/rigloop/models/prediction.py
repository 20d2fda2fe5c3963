"""Two rules by which cues come to predict an outcome. Times are from the trial's start."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

Onsets = Mapping[str, int]
"""When each cue of the trial began, in ns."""

GAMMA, LAMBDA = 0.98, 0.95
"""TD's discount and trace decay, for each step."""


class Predictor(Protocol):
    def expectation(self, onsets: Onsets, time_ns: int) -> float: ...

    def learn(self, onsets: Onsets, outcomes_ns: Sequence[int], length_ns: int) -> None: ...


class RescorlaWagner:
    """Δw = ε (R − Σ w), once a trial, for the cues that were in it. It is blind to timing."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._weights: defaultdict[str, float] = defaultdict(float)

    def expectation(self, onsets: Onsets, time_ns: int) -> float:
        return sum(self._weights[cue] for cue in onsets)

    def learn(self, onsets: Onsets, outcomes_ns: Sequence[int], length_ns: int) -> None:
        error = bool(outcomes_ns) - self.expectation(onsets, 0)
        for cue in onsets:
            self._weights[cue] += self._rate * error


class TemporalDifference:
    """δ = r + γV′ − V at each step, with a weight for each cue and each step since its onset."""

    def __init__(self, rate: float, step_ns: int) -> None:
        self._rate, self._step_ns = rate, step_ns
        self._weights: defaultdict[tuple[str, int], float] = defaultdict(float)

    def _features(self, onsets: Onsets, step: int) -> list[tuple[str, int]]:
        ages = ((cue, step - self._step_of(onset_ns)) for cue, onset_ns in onsets.items())
        return [(cue, age) for cue, age in ages if age >= 0]

    def _step_of(self, time_ns: int) -> int:
        """The first step at or after a time."""
        return -(-time_ns // self._step_ns)

    def _value(self, onsets: Onsets, step: int) -> float:
        return sum(self._weights[feature] for feature in self._features(onsets, step))

    def expectation(self, onsets: Onsets, time_ns: int) -> float:
        return self._value(onsets, self._step_of(time_ns))

    def learn(self, onsets: Onsets, outcomes_ns: Sequence[int], length_ns: int) -> None:
        rewarded = {self._step_of(time_ns) for time_ns in outcomes_ns}
        next_value = traced = 0.0
        # Backwards, so that each step gets the errors after it, as an eligibility trace would.
        for step in reversed(range(self._step_of(length_ns))):
            value = self._value(onsets, step)
            error = (step + 1 in rewarded) + GAMMA * next_value - value
            traced = error + GAMMA * LAMBDA * traced
            for feature in self._features(onsets, step):
                self._weights[feature] += self._rate * traced
            next_value = value
