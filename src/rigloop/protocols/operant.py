"""Operant conditioning, on the four simple schedules."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from rigloop.core.ports import DigitalIn, Dispenser
from rigloop.core.rules import Action, Rules, after, state, when
from rigloop.core.task import Task, measure, variable

Schedule = Literal["fixed-ratio", "variable-ratio", "fixed-interval", "variable-interval"]


class Operant(Task):
    """Presses earn rewards. A trial runs from one reward to the next."""

    lever: DigitalIn
    pellet: Dispenser

    duration_s: float = 1800
    schedule: Schedule = "fixed-ratio"
    ratio: Annotated[int, Field(ge=1, le=10_000)] = 1
    interval_s: PositiveFloat = 30
    max_rewards: PositiveInt = 100

    rewards = variable(0)

    def check_settings(self) -> None:
        # The other kind of schedule's number would be ignored without a word.
        if self.schedule.endswith("interval") and self.ratio != Operant.ratio:
            raise ValueError(f"a {self.schedule} schedule has no ratio. Set interval_s instead.")
        if self.schedule.endswith("ratio") and self.interval_s != Operant.interval_s:
            raise ValueError(f"a {self.schedule} schedule has no interval_s. Set ratio instead.")

    def on_start(self) -> None:
        self._presses = self._in_trial = 0
        self.meanwhile(when(self.lever.onset, self._count))

    def _count(self) -> None:
        self._presses += 1
        self._in_trial += 1

    @state
    def interval(self) -> Rules:
        """Every schedule is a wait, and then some presses: no wait, or else one press."""
        self._in_trial = 0
        is_fixed = self.schedule.startswith("fixed")
        wait_s, needed = 0.0, 1
        if self.schedule.endswith("ratio"):
            needed = self.ratio if is_fixed else int(self.rng.integers(1, 2 * self.ratio))
            self.start_trial(ratio=needed)
        else:
            wait_s = self.interval_s if is_fixed else self.rng.exponential(self.interval_s)
            self.start_trial(interval_s=wait_s)
        return after(wait_s, self.counting(needed))

    @state
    def counting(self, needed: int) -> Rules:
        goal = self._presses + needed
        return when(self.lever.onset, lambda: self.reward if self._presses >= goal else None)

    @state
    def reward(self) -> Action:
        self.pellet.deliver()
        self.rewards += 1
        self.end_trial(presses=self._in_trial)
        return self.finish if self.rewards >= self.max_rewards else self.interval

    def on_end(self) -> None:
        self.record(presses=self._in_trial)

    @measure
    def presses(self) -> int:
        return self._presses

    @measure
    def presses_per_min(self) -> float:
        return 60 * self._presses / self.now_s
