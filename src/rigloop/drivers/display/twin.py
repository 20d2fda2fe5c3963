"""A screen with no window, whose every flip comes exactly on time."""

from collections.abc import Sequence

from rigloop.core.stimuli import Stimulus
from rigloop.drivers.display.clips import Clip
from rigloop.drivers.display.interface import Display, Picture


class DisplayTwin(Display):
    is_virtual = True

    def open(self, background: Stimulus, clips: Sequence[Clip]) -> None:
        pass

    def flip(self, picture: Picture, planned_ns: int) -> int:
        return planned_ns

    def close(self) -> None:
        pass
