"""The imaging rig's visual experiments, after Horno (2024): gratings, movie, retinotopy, dark."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from rigloop.core.rules import Action, Rules, at, state, stay
from rigloop.core.screen import Screen
from rigloop.core.stimuli import Bar, Dark, Grating, Movie, Stimulus
from rigloop.core.task import Task
from rigloop.core.time import ns, seconds

Contrast = Annotated[float, Field(ge=0, le=1)]
Directions = Annotated[list[float], Field(min_length=1, max_length=360)]
Frequencies = Annotated[list[NonNegativeFloat], Field(min_length=1, max_length=20)]


class VisualTrials(Task):
    """Trials of grey, a stimulus and grey, one straight after another."""

    screen: Screen

    repeats: PositiveInt = 1
    lead_in_s: NonNegativeFloat = 0
    grey_before_s: NonNegativeFloat = 0
    stimulus_s: PositiveFloat = 1
    grey_after_s: NonNegativeFloat = 0

    columns: ClassVar[Sequence[str]] = ()
    """The fields of a trial's stimulus that go into the trial table."""

    def order(self) -> Iterator[tuple[int, Stimulus]]:
        """Each trial's repeat, from 1, and its stimulus: all of them, shuffled, in each repeat."""
        repeat = 0
        while (repeat := repeat + 1) <= self.repeats:
            stimuli = self.stimuli()
            for index in self.rng.permutation(len(stimuli)):
                yield repeat, stimuli[index]

    def expected_duration_s(self) -> float:
        trials_ns = self.repeats * len(self.stimuli()) * self._trial_ns()
        return min(self.duration_s, self.lead_in_s + seconds(trials_ns))

    @state
    def lead_in(self) -> Rules:
        self._order = self.order()
        self._end_ns = ns(self.lead_in_s)
        return at(self.lead_in_s, self._send_next_trial())

    @state
    def trial(self, repeat: int, stimulus: Stimulus, length_ns: int) -> Rules:
        self.start_trial(**{key: getattr(stimulus, key) for key in self.columns}, repeat=repeat)
        self._end_ns += length_ns
        end_s = seconds(self._end_ns)
        return at(end_s, self._send_next_trial())

    def on_end(self) -> None:
        if ns(self.now_s) == self._end_ns:  # duration_s ran out just as the trial did
            self.end_trial()

    def _send_next_trial(self) -> Action:
        """The screen hears of a trial while the one before runs. Returns what starts it."""
        upcoming = next(self._order, None)
        if upcoming is None or self._end_ns >= ns(self.duration_s):
            return self.finish
        repeat, stimulus = upcoming
        delay_s = seconds(self._end_ns + ns(self.grey_before_s) - ns(self.now_s))
        self.screen.show(stimulus, delay_s, for_s=self.stimulus_s, trial=self.trial_number + 1)
        action: Action = self.trial(repeat, stimulus, self._trial_ns())
        return action

    def _trial_ns(self) -> int:
        return ns(self.grey_before_s) + ns(self.stimulus_s) + ns(self.grey_after_s)


class Gratings(VisualTrials):
    """Drifting gratings, in every combination of direction, spatial and temporal frequency."""

    directions_deg: Directions = [0, 45, 90, 135, 180, 225, 270, 315]
    spatial_frequencies_cpd: Frequencies = [0.02, 0.04]
    temporal_frequencies_hz: Frequencies = [0.5, 1]
    repeats: PositiveInt = 20
    grey_before_s: NonNegativeFloat = 0.25
    stimulus_s: PositiveFloat = 0.5
    grey_after_s: NonNegativeFloat = 0.25
    contrast: Contrast = 1.0
    profile: Literal["sine", "square"] = "sine"
    diameter_deg: PositiveFloat | None = None
    azimuth_deg: float = 0.0
    elevation_deg: float = 0.0

    columns = ("direction_deg", "spatial_frequency_cpd", "temporal_frequency_hz")

    def stimuli(self) -> Sequence[Stimulus]:
        return [
            Grating(
                direction_deg=direction_deg,
                spatial_frequency_cpd=cpd,
                temporal_frequency_hz=hz,
                contrast=self.contrast,
                profile=self.profile,
                diameter_deg=self.diameter_deg,
                azimuth_deg=self.azimuth_deg,
                elevation_deg=self.elevation_deg,
            )
            for direction_deg, cpd, hz in product(
                self.directions_deg, self.spatial_frequencies_cpd, self.temporal_frequencies_hz
            )
        ]


class RepeatedMovie(VisualTrials):
    """The same clip, again and again."""

    movie: Path | None = None
    frame_rate_hz: PositiveFloat | None = None
    repeats: PositiveInt = 10
    grey_before_s: NonNegativeFloat = 3
    stimulus_s: PositiveFloat = 30
    grey_after_s: NonNegativeFloat = 2

    def stimuli(self) -> Sequence[Stimulus]:
        file = None if self.movie is None else str(self.movie)
        return [Movie(file=file, length_s=self.stimulus_s, frame_rate_hz=self.frame_rate_hz)]

    def order(self) -> Iterator[tuple[int, Stimulus]]:
        # Only the clip that was decoded can be shown, whatever is set during the session.
        (movie,) = self.stimuli()
        return ((repeat, movie) for repeat, _ in super().order())


class Retinotopy(VisualTrials):
    """A flashing bar sweeps the screen, in each direction in turn."""

    directions_deg: Directions = [0, 90, 180, 270]
    repeats: PositiveInt = 40
    stimulus_s: PositiveFloat = 12
    width_deg: PositiveFloat = 20
    check_deg: PositiveFloat = 25
    flicker_hz: NonNegativeFloat = 5
    contrast: Contrast = 1.0

    columns = ("direction_deg",)

    def stimuli(self) -> Sequence[Stimulus]:
        return [self._bar(direction_deg) for direction_deg in self.directions_deg]

    def order(self) -> Iterator[tuple[int, Stimulus]]:
        # A map is the phase of a periodic response, so one direction's sweeps stay together.
        for direction_deg in self.directions_deg:
            repeat = 0
            while (repeat := repeat + 1) <= self.repeats:
                yield repeat, self._bar(direction_deg)

    def _bar(self, direction_deg: float) -> Bar:
        return Bar(
            direction_deg=direction_deg,
            sweep_s=self.stimulus_s,
            width_deg=self.width_deg,
            check_deg=self.check_deg,
            flicker_hz=self.flicker_hz,
            contrast=self.contrast,
        )


class Darkness(Task):
    """Every pixel black, for spontaneous activity. The whole session is one trial."""

    screen: Screen

    duration_s: float = 300

    def stimuli(self) -> Sequence[Stimulus]:
        return [Dark()]

    @state
    def dark(self) -> Rules:
        # The screen is black from the moment it opens, so no flip marks the onset.
        self.start_trial(stimulus_on_s=0.0)
        self.screen.show(Dark())
        return stay()

    def on_end(self) -> None:
        self.end_trial(stimulus_off_s=self.now_s)
