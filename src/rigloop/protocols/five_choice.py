"""The five-choice serial reaction time task."""

from pydantic import PositiveFloat, PositiveInt

from rigloop.core.ports import DigitalIn, DigitalOut, Dispenser
from rigloop.core.rules import Action, Rules, after, state, when
from rigloop.core.task import Task, measure, variable


class FiveChoice(Task):
    """After a wait, one of five holes is lit briefly. A poke there earns a pellet."""

    holes = DigitalIn.group(5)
    lights = DigitalOut.group(5)
    magazine: DigitalIn
    house_light: DigitalOut
    pellet: Dispenser

    duration_s: float = 1800
    max_trials: PositiveInt = 100
    wait_s: float = 5
    stimulus_s: PositiveFloat = 1
    limited_hold_s: float = 5  # how long after the light a poke still counts
    timeout_s: float = 5

    correct = variable(0)
    incorrect = variable(0)
    omissions = variable(0)
    premature = variable(0)
    perseverative = variable(0)

    @state
    def ready(self) -> Rules | Action:
        """A trial starts as the nose leaves the magazine."""
        if self.trial_number >= self.max_trials:
            return self.finish
        self.house_light.hold()
        return when(self.magazine.offset, self.wait)

    @state
    def wait(self) -> Rules:
        self.start_trial()
        self.house_light.hold()
        return when(self.holes.onset, self.too_soon) | after(self.wait_s, self.stimulus)

    @state
    def stimulus(self) -> Rules:
        self._hole, self._lit_s = int(self.rng.integers(5)), self.now_s
        self.record(hole=self._hole)
        self.house_light.hold()
        self.lights[self._hole].pulse(self.stimulus_s)
        window_s = self.stimulus_s + self.limited_hold_s
        return when(self.holes.onset, self.poked) | after(window_s, self.omitted)

    def too_soon(self) -> Action:
        self.premature += 1
        return self._fail("premature")

    def omitted(self) -> Action:
        self.omissions += 1
        return self._fail("omission")

    def poked(self) -> Action:
        self.lights[self._hole].off()
        self.record(choice=self.holes.last, response_time_s=self.holes.changed_s - self._lit_s)
        if self.holes.last == self._hole:
            return self.reward
        self.incorrect += 1
        return self._fail("incorrect")

    def _fail(self, outcome: str) -> Action:
        self.end_trial(outcome=outcome)
        return self.timeout

    @state
    def reward(self) -> Rules:
        self.correct += 1
        self.record(outcome="correct")
        self._rewarded_s = self.now_s
        self.house_light.hold()
        self.pellet.deliver()
        return when(self.magazine.onset, self.collected) | when(self.holes.onset, self.poked_again)

    def poked_again(self) -> None:
        self.perseverative += 1

    def collected(self) -> Action:
        self.end_trial(collection_time_s=self.magazine.changed_s - self._rewarded_s)
        return self.ready

    @state
    def timeout(self) -> Rules:
        """In darkness."""
        return after(self.timeout_s, self.ready)

    @measure
    def accuracy(self) -> float:
        return self.correct / (self.correct + self.incorrect)

    @measure
    def omission_rate(self) -> float:
        return self.omissions / (self.correct + self.incorrect + self.omissions)

    @measure
    def premature_rate(self) -> float:
        return self.premature / (self.correct + self.incorrect + self.omissions + self.premature)
