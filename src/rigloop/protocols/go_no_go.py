"""Go/no-go on gratings: lick to one direction, and not to the other."""

from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from rigloop.core.ports import DigitalIn, Dispenser
from rigloop.core.rules import Action, Rules, after, at, state, when
from rigloop.core.screen import Screen
from rigloop.core.stimuli import Grating, Grey
from rigloop.core.task import Task, measure


class GoNoGo(Task):
    """A lick to the go grating is rewarded; a lick to the other brings a timeout."""

    screen: Screen
    lick: DigitalIn
    water: Dispenser

    duration_s: float = 1800
    max_trials: PositiveInt = 300
    go_direction_deg: float = 0
    no_go_direction_deg: float = 90
    go_probability: Annotated[float, Field(ge=0, le=1)] = 0.5
    quiet_s: Annotated[float, Field(ge=0.1)] = 2  # with no lick, before each grating
    grace_s: float = 0.2  # a lick this soon after the grating appears is no answer to it
    window_s: PositiveFloat = 2
    timeout_s: float = 4

    def stimuli(self) -> Sequence[Grating]:
        return [Grating(direction_deg=d) for d in (self.no_go_direction_deg, self.go_direction_deg)]

    def on_start(self) -> None:
        self._count: Counter[str] = Counter()

    @state
    def quiet(self) -> Rules:
        if self.trial_number >= self.max_trials:
            return after(self.quiet_s, self.finish)
        return when(self.lick.onset, self.quiet) | after(self.quiet_s, self.grating)

    @state
    def grating(self) -> Rules:
        self._go = bool(self.rng.random() < self.go_probability)
        grating = self.stimuli()[self._go]
        self.start_trial(
            stimulus="go" if self._go else "no-go", direction_deg=grating.direction_deg
        )
        self.screen.show(grating)
        return when(self.screen.flipped, self.grace)

    @state
    def grace(self) -> Rules:
        return at(self.screen.changed_s + self.grace_s, self.window)

    @state
    def window(self) -> Rules:
        closes_s = self.screen.changed_s + self.grace_s + self.window_s
        return when(self.lick.onset, self.licked) | at(closes_s, self.withheld)

    @state
    def licked(self) -> Rules:
        self.record(response_time_s=self.lick.changed_s - self.screen.changed_s)
        self._score("hit" if self._go else "false_alarm")
        if self._go:
            self.water.deliver()
        return after(0 if self._go else self.timeout_s, self.quiet)

    @state
    def withheld(self) -> Action:
        self._score("miss" if self._go else "correct_rejection")
        return self.quiet

    def _score(self, outcome: str) -> None:
        self.screen.show(Grey())
        self._count[outcome] += 1
        self.end_trial(outcome=outcome)

    @measure
    def hit_rate(self) -> float:
        return self._rate("hit", "miss")

    @measure
    def false_alarm_rate(self) -> float:
        return self._rate("false_alarm", "correct_rejection")

    @measure
    def d_prime(self) -> float | None:
        """With a half added to each count, so that a perfect rate stays finite."""
        pairs = ("hit", "miss"), ("false_alarm", "correct_rejection")
        if not all(self._count[yes] + self._count[no] for yes, no in pairs):
            return None
        go, no_go = (NormalDist().inv_cdf(self._rate(*pair, added=0.5)) for pair in pairs)
        return go - no_go

    def _rate(self, yes: str, no: str, added: float = 0) -> float:
        return (self._count[yes] + added) / (self._count[yes] + self._count[no] + 2 * added)
