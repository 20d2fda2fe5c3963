"""A real screen, through a PsychoPy window. PsychoPy itself is imported only by `open`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rigloop.core.stimuli import Stimulus
from rigloop.drivers.display.clips import Clip
from rigloop.drivers.display.interface import Display, Picture

if TYPE_CHECKING:
    pass


class PsychopyDisplay(Display):
    def open(self, background: Stimulus, clips: Sequence[Clip]) -> None:
        raise NotImplementedError

    def flip(self, picture: Picture, planned_ns: int) -> int:
        raise NotImplementedError

    def close(self) -> None:
        pass
