"""What can be wired to a board: the entries of a rig file's `[ports]` table."""

from datetime import date
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rigloop.configs.schema import Schema
from rigloop.core.outputs import Limits, open_time_ns
from rigloop.core.time import NEVER, ns

Span = Annotated[float, Field(ge=1e-5, le=1e6)]
Pause = Annotated[float, Field(ge=0, le=1e6)]


class Wire(Schema):
    kind: str
    device: str
    pin: int | str
    """As the device names it: 8, "A0", "port0/line1"."""


class DigitalWire(Wire):
    active: Literal["high", "low"] = "high"

    def is_high(self, on: bool) -> bool:
        """The electrical level for a logical one. It is its own inverse."""
        return on == (self.active == "high")


class InputWire(DigitalWire):
    """A beam, a lick sensor, a camera's strobe."""

    debounce_s: Pause = 0.0
    pull_up: bool | None = None
    stuck_s: Span = 120.0
    """An input that the task uses is reported as stuck once it has been on for this long."""

    @property
    def pulled_up(self) -> bool:
        """Active-low sensors are mostly open-collector, so they get a pull-up unless told not."""
        return self.active == "low" if self.pull_up is None else self.pull_up


class OutputWire(DigitalWire):
    """A light, a buzzer, a TTL line."""

    max_on_s: Span | None = None
    min_interval_s: Pause = 0.0
    """From one onset to the next."""
    max_per_hour: PositiveInt | None = None

    def limits(self) -> Limits:
        max_on_ns = NEVER if self.max_on_s is None else ns(self.max_on_s)
        return Limits(max_on_ns, ns(self.min_interval_s), self.max_per_hour)


class AversiveWire(OutputWire):
    """A shock or an air puff. It has no default limits: the lab must state them."""

    max_on_s: Span = Field()
    min_interval_s: Span = Field()
    max_per_hour: PositiveInt = Field()

    @model_validator(mode="after")
    def _leaves_a_pause(self) -> Self:
        if self.min_interval_s <= self.max_on_s:
            raise ValueError("min_interval_s counts from the onset, so it must exceed max_on_s.")
        return self


class SyncWire(OutputWire):
    """Pulses at random intervals, by which another recorder's clock is aligned."""

    pulse_s: Span = 0.05
    mean_interval_s: Span = 5.0

    @model_validator(mode="after")
    def _pulses_stay_apart(self) -> Self:
        if self.mean_interval_s < 20 * self.pulse_s:
            raise ValueError("mean_interval_s must be at least 20 times pulse_s. Raise it.")
        return self


class RewardWire(OutputWire):
    """Gives one reward for each pulse."""

    min_interval_s: Pause = 0.25
    max_per_hour: PositiveInt | None = 600


class DispenserWire(RewardWire):
    pulse_s: Span = 0.05
    sensor: str | None = None
    """The input port that sees each pellet."""
    sensor_place: Literal["chute", "well"] = "chute"
    """In the well, a sensor stays on until the pellet is taken."""
    confirm_s: Span = 2.0
    """A pellet that the sensor has not seen by then is reported as a jam."""

    @model_validator(mode="after")
    def _pulse_fits(self) -> Self:
        if self.max_on_s is not None and self.pulse_s > self.max_on_s:
            raise ValueError("pulse_s is longer than max_on_s. Shorten one or raise the other.")
        return self

    def limits(self) -> Limits:
        return super().limits()._replace(pulse_ns=ns(self.pulse_s))


class CalibrationPoint(Schema):
    open_s: Span
    volume_ul: PositiveFloat


class ValveWire(RewardWire):
    volume_ul: PositiveFloat
    """The usual reward."""
    calibration: Annotated[tuple[CalibrationPoint, ...], Field(min_length=1)]
    calibrated_on: date
    calibration_days: PositiveInt = 30
    """A calibration older than this brings a warning."""

    @property
    def _curve(self) -> tuple[tuple[float, float], ...]:
        return tuple(sorted((point.volume_ul, point.open_s) for point in self.calibration))

    @model_validator(mode="after")
    def _is_calibrated(self) -> Self:
        if any(a[0] >= b[0] or a[1] >= b[1] for a, b in pairwise(self._curve)):
            raise ValueError("a longer opening must give a larger volume. Calibrate it again.")
        if (open_ns := open_time_ns(self._curve, self.volume_ul)) is None:
            raise ValueError("volume_ul is outside the calibration. Calibrate on both sides of it.")
        if open_ns > self.limits().max_on_ns:
            raise ValueError("volume_ul needs longer than max_on_s. Lower one or raise the other.")
        return self

    def limits(self) -> Limits:
        return (
            super()
            .limits()
            ._replace(
                pulse_ns=open_time_ns(self._curve, self.volume_ul),
                volume_ul=self.volume_ul,
                calibration=self._curve,
            )
        )


class AnalogWire(Wire):
    """A voltage that is sampled and stored."""

    rate_hz: Annotated[float, Field(ge=1, le=50_000)] = 1000.0


class CounterWire(AnalogWire):
    """A count of edges, too fast to log one by one, that is sampled and stored."""

    edge: Literal["rising", "falling"] = "rising"


class TreadmillWire(AnalogWire):
    cm_per_turn: PositiveFloat
    encoder: Literal["mae3", "quadrature"] = "mae3"
    reverse: bool = False
    min_v: NonNegativeFloat = 0.0
    max_v: PositiveFloat = 5.0
    max_speed_cm_s: PositiveFloat = 200.0
    counts_per_turn: PositiveInt | None = None
    """Of a quadrature encoder: four for each of its lines."""

    @model_validator(mode="after")
    def _fits_its_encoder(self) -> Self:
        if (self.encoder == "quadrature") != (self.counts_per_turn is not None):
            raise ValueError('counts_per_turn and encoder = "quadrature" go together. Give both.')
        if self.min_v >= self.max_v:
            raise ValueError("min_v must be below max_v.")
        return self


WIRES: dict[str, type[Wire]] = {
    "input": InputWire,
    "output": OutputWire,
    "dispenser": DispenserWire,
    "valve": ValveWire,
    "shock": AversiveWire,
    "puff": AversiveWire,
    "sync": SyncWire,
    "analog": AnalogWire,
    "counter": CounterWire,
    "treadmill": TreadmillWire,
}
