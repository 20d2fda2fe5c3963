"""Two-alternative choice, with correction trials against a side bias."""

from pydantic import PositiveFloat, PositiveInt

from rigloop.core.ports import DigitalIn, DigitalOut, Dispenser
from rigloop.core.rules import Action, Rules, after, state, when
from rigloop.core.task import Task, measure, variable

SIDES = ("left", "right")


class TwoChoice(Task):
    """A centre poke lights one side, and a poke there is rewarded. An error repeats the side."""

    centre: DigitalIn
    centre_light: DigitalOut
    sides = DigitalIn.group(2)
    cues = DigitalOut.group(2)
    rewards = Dispenser.group(2)

    duration_s: float = 1800
    max_rewards: PositiveInt = 200
    window_s: PositiveFloat = 10
    iti_s: float = 2
    timeout_s: float = 5
    correction_trials: bool = True

    earned = variable(0)
    correcting = variable(False)

    def on_start(self) -> None:
        self._first_tries: list[bool] = []

    @state
    def ready(self) -> Rules:
        self.centre_light.hold()
        return when(self.centre.onset, self.choice)

    @state
    def choice(self) -> Rules:
        if not self.correcting:
            self._side = int(self.rng.integers(2))
        self.start_trial(side=SIDES[self._side], correction=self.correcting)
        self._cue_s = self.now_s
        self.cues[self._side].hold()
        return when(self.sides.onset, self.chosen) | after(self.window_s, self.omission)

    @state
    def chosen(self) -> Action:
        correct = self.sides.last == self._side
        self.end_trial(
            choice=SIDES[self.sides.last or 0],
            correct=correct,
            response_time_s=self.sides.changed_s - self._cue_s,
        )
        if not self.correcting:
            self._first_tries.append(correct)
        self.correcting = self.correction_trials and not correct
        return self.reward if correct else self.timeout

    @state
    def reward(self) -> Rules:
        self.rewards[self._side].deliver()
        self.earned += 1
        return after(self.iti_s, self.finish if self.earned >= self.max_rewards else self.ready)

    @state
    def timeout(self) -> Rules:
        return after(self.timeout_s + self.iti_s, self.ready)

    @state
    def omission(self) -> Rules:
        self.end_trial(choice="none")
        return after(self.iti_s, self.ready)

    @measure
    def accuracy(self) -> float:
        """Correction trials are left out, since their answer is known."""
        return sum(self._first_tries) / len(self._first_tries)
