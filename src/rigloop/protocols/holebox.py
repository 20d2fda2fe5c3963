"""The hole-box of Lukšys, Sandi & Gerstner (2008): poke when the light is on, and get a pellet."""

from typing import Annotated

from pydantic import Field

from rigloop.analysis_online.holebox import HoleBoxMeasures
from rigloop.core.ports import DigitalIn, DigitalOut, Dispenser
from rigloop.core.rules import Action, Rules, at, state, stay, when
from rigloop.core.task import Task
from rigloop.core.time import ns, seconds


class Box(Task):
    """What training and habituation share: the box, and time in steps."""

    poke: DigitalIn
    light: DigitalOut
    pellet: Dispenser

    duration_s: float = 500
    step_s: Annotated[float, Field(ge=0.001)] = 0.5
    trial_probability: Annotated[float, Field(ge=0, le=1)] = 1 / 30

    analyses = (HoleBoxMeasures,)

    def at_a_random_step(self, action: Action) -> Rules:
        """Each later step of a grid anchored at the session's start has the same chance."""
        if self.trial_probability == 0:
            return stay()
        step_ns = ns(self.step_s)
        step = ns(self.now_s) // step_ns + int(self.rng.geometric(self.trial_probability))
        return at(seconds(step * step_ns), action)


class HoleBox(Box):
    """The light comes on at random; the first poke that begins under it earns a pellet."""

    @state
    def iti(self) -> Rules:
        self.end_trial()
        return self.at_a_random_step(self.cue)

    @state
    def cue(self) -> Rules:
        self.start_trial()
        self.light.hold()
        return when(self.poke.onset, self.response)

    @state
    def response(self) -> Rules:
        self.light.hold()
        self.pellet.deliver()
        return when(self.poke.offset, self.iti)


class Habituation(Box):
    """Pellets come at random, with the light off."""

    @state
    def iti(self) -> Rules:
        return self.at_a_random_step(self.free_pellet)

    @state
    def free_pellet(self) -> Action:
        self.pellet.deliver()
        return self.iti
