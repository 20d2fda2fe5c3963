"""Virtual animals for conditioning. They learn from what the outputs really did."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from rigloop.core.events import Event, Item
from rigloop.core.parts import Part
from rigloop.core.time import NEVER, SECOND, ns
from rigloop.models.prediction import Predictor

RESTING_HZ = 0.05
TOUCH_NS = SECOND // 20


class Responder(Part, ABC):
    """Touches one input at random, at a rate that may change at any moment, up to `most_hz`."""

    def __init__(self, rng: np.random.Generator, port: str, most_hz: float) -> None:
        self._rng, self._port, self._most_hz = rng, port, most_hz
        self._is_on = False
        self._wait(0)

    @abstractmethod
    def rate_hz(self, now_ns: int) -> float: ...

    def advance(self, now_ns: int) -> Sequence[Item]:
        time_ns = self.deadline_ns
        if not self._is_on and self._rng.random() * self._most_hz >= self.rate_hz(time_ns):
            self._wait(time_ns)
            return ()
        self._is_on = not self._is_on
        self._wait(time_ns)
        return [Event(time_ns, "input", self._port, int(self._is_on), real_ns=time_ns, fed=True)]

    def _wait(self, now_ns: int) -> None:
        if self._is_on:
            self.deadline_ns = now_ns + TOUCH_NS
        else:
            wait_ns = ns(self._rng.exponential(1 / self._most_hz))
            self.deadline_ns = now_ns + wait_ns if self._port else NEVER


class PavlovianAnimal(Responder):
    """From a cue's onset until the outcome, it responds in proportion to what it expects.

    It records that as each trial's `expectation`. `port` is empty where no response is sensed.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        predictor: Predictor,
        port: str,
        outcomes: Collection[str],
        cues: Collection[str],
        most_hz: float,
    ) -> None:
        super().__init__(rng, port, most_hz)
        self._predictor, self._outcomes, self._cues = predictor, outcomes, cues
        self._lit: dict[str, None] = {}
        self._start_ns = 0
        self._trial: int | None = None
        self._end_ns: int | None = None
        self._onsets: dict[str, int] = {}
        self._outcomes_ns: list[int] = []
        self._is_cued = False

    def rate_hz(self, now_ns: int) -> float:
        if not self._is_cued or self._outcomes_ns or self._end_ns is not None:
            return RESTING_HZ
        expected = self._predictor.expectation(self._onsets, now_ns - self._start_ns)
        return RESTING_HZ + (self._most_hz - RESTING_HZ) * max(0, expected)

    def notice(self, item: Item) -> Sequence[Item]:
        match item:
            case Event(kind="trial", name="start"):
                self._begin(item)
            case Event(kind="trial"):
                self._end_ns = item.time_ns
            case Event(kind="output", value=1) if item.name in self._outcomes:
                self._outcomes_ns.append(item.time_ns - self._start_ns)
            case Event(kind="output", value=1) if item.name in self._cues:
                self._lit[item.name] = None
                if self._trial and self._end_ns is None:
                    return self._cued(item)
            case Event(kind="output"):
                self._lit.pop(item.name, None)
        return ()

    def _begin(self, start: Event) -> None:
        # The trial before is learned from only now, since its outcome can come as it ends.
        if self._end_ns is not None:
            length_ns = self._end_ns - self._start_ns
            outcomes_ns = [each for each in self._outcomes_ns if each <= length_ns]
            self._predictor.learn(self._onsets, outcomes_ns, length_ns)
        self._trial, self._start_ns, self._end_ns = start.trial, start.time_ns, None
        self._onsets, self._outcomes_ns = dict.fromkeys(self._lit, 0), []
        self._is_cued = False

    def _cued(self, cue: Event) -> Sequence[Item]:
        """Each cue of a compound records the value again, and the last one stands."""
        self._is_cued = True
        self._onsets.setdefault(cue.name, cue.time_ns - self._start_ns)
        expected = self._predictor.expectation(self._onsets, cue.time_ns - self._start_ns)
        return [Event(cue.time_ns, "trial_value", "expectation", expected, trial=self._trial)]


class OperantAnimal(Responder):
    """Learns what a press is worth, and presses faster for more, with diminishing returns.

    By Rescorla–Wagner the press is the only cue. By TD its worth depends on the time since the
    last reward, and takes in the next press's.
    """

    LEAST_HZ, MOST_HZ, HALF_WORTH = 0.1, 1.5, 0.1
    STEP_NS, GAMMA = 5 * SECOND, 0.5

    def __init__(
        self, rng: np.random.Generator, lever: str, reward: str, rate: float, *, td: bool
    ) -> None:
        super().__init__(rng, lever, self.MOST_HZ)
        self._reward, self._rate, self._td = reward, rate, td
        self._worth: defaultdict[int, float] = defaultdict(float)
        self._rewarded_ns = 0
        self._pressed_in: int | None = None

    def _state(self, now_ns: int) -> int:
        return (now_ns - self._rewarded_ns) // self.STEP_NS if self._td else 0

    def rate_hz(self, now_ns: int) -> float:
        worth = self._worth[self._state(now_ns)]
        return self.LEAST_HZ + (self.MOST_HZ - self.LEAST_HZ) * worth / (worth + self.HALF_WORTH)

    def notice(self, item: Item) -> Sequence[Item]:
        match item:
            case Event(kind="input", name=self._port, value=1):
                state = self._state(item.time_ns)
                self._learn(self._td * self.GAMMA * self._worth[state])
                self._pressed_in = state
            case Event(kind="output", name=self._reward, value=1):
                self._learn(1)
                self._rewarded_ns, self._pressed_in = item.time_ns, None
        return ()

    def _learn(self, target: float) -> None:
        if (state := self._pressed_in) is not None:
            self._worth[state] += self._rate * (target - self._worth[state])
