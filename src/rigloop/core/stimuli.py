"""What a task can put on the screen. Every angle is a visual angle, as the animal sees it."""

from math import isfinite
from typing import Literal, TypeAlias

from msgspec import Struct

from rigloop.core.errors import BadInput


class _Stimulus(Struct, frozen=True, kw_only=True, tag=str.lower, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            value = getattr(self, key)
            if isinstance(value, float):
                self._require(key, isfinite(value), "a finite number")

    def _require(self, key: str, holds: bool, rule: str) -> None:
        if not holds:
            kind, value = type(self).__name__.lower(), getattr(self, key)
            raise BadInput(f"A {kind}'s {key} must be {rule}, not {value!r}.")


class Grey(_Stimulus, frozen=True):
    """Half of the screen's luminance, which is every grating's mean."""


class Dark(_Stimulus, frozen=True):
    """Every pixel black, the photodiode's patch too."""


class Grating(_Stimulus, frozen=True, kw_only=True):
    """A drifting grating, over the whole screen or in a round patch."""

    direction_deg: float = 0.0
    """0 drifts to the right and 90 up."""
    spatial_frequency_cpd: float = 0.04
    temporal_frequency_hz: float = 1.0
    contrast: float = 1.0
    profile: Literal["sine", "square"] = "sine"
    phase_cycles: float = 0.0
    """At 0 a bright bar starts opposite the eye. A larger phase moves the bars forwards."""
    diameter_deg: float | None = None
    """Of the patch. Without one the grating fills the screen."""
    azimuth_deg: float = 0.0
    """The patch's centre, to the right of the point opposite the eye."""
    elevation_deg: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("spatial_frequency_cpd", self.spatial_frequency_cpd >= 0, "0 or more")
        self._require("temporal_frequency_hz", self.temporal_frequency_hz >= 0, "0 or more")
        self._require("contrast", 0 <= self.contrast <= 1, "from 0 to 1")
        self._require("profile", self.profile in ("sine", "square"), "'sine' or 'square'")
        self._require("diameter_deg", self.diameter_deg is None or self.diameter_deg > 0, "above 0")
        self._require("azimuth_deg", abs(self.azimuth_deg) < 90, "between -90 and 90")
        self._require("elevation_deg", abs(self.elevation_deg) < 90, "between -90 and 90")


class Movie(_Stimulus, frozen=True, kw_only=True):
    """The start of a clip, in greyscale, as large as fits the screen."""

    file: str | None = None
    """A video, a TIFF stack or a `.npy` array. Without one, a dry run shows a generated clip."""
    length_s: float = 30.0
    """How much of it is used. The last frame then stays until the next change."""
    frame_rate_hz: float | None = None
    """Needed for a stack or an array. A video has its own."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("length_s", self.length_s > 0, "above 0")
        rate_hz = self.frame_rate_hz
        self._require("frame_rate_hz", rate_hz is None or rate_hz > 0, "above 0")


class Bar(_Stimulus, frozen=True, kw_only=True):
    """A bar of flashing checkerboard that crosses the screen once, for retinotopic maps."""

    direction_deg: float = 0.0
    sweep_s: float = 12.0
    """From wholly off one side of the screen to wholly off the other."""
    width_deg: float = 20.0
    check_deg: float = 25.0
    flicker_hz: float = 5.0
    """Whole cycles a second: the checks swap twice in each."""
    contrast: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("sweep_s", "width_deg", "check_deg"):
            self._require(key, getattr(self, key) > 0, "above 0")
        self._require("flicker_hz", self.flicker_hz >= 0, "0 or more")
        self._require("contrast", 0 <= self.contrast <= 1, "from 0 to 1")


Stimulus: TypeAlias = Grey | Dark | Grating | Movie | Bar
