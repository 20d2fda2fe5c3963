"""What can be wired to a board: the entries of a rig file's `[ports]` table."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rigloop.configs.schema import Schema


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

    debounce_s: NonNegativeFloat = 0.0
    pull_up: bool | None = None

    @property
    def pulled_up(self) -> bool:
        """Active-low sensors are mostly open-collector, so they get a pull-up unless told not."""
        return self.active == "low" if self.pull_up is None else self.pull_up


class OutputWire(DigitalWire):
    """A light, a buzzer, a TTL line."""

    max_on_s: PositiveFloat | None = None
    min_interval_s: NonNegativeFloat = 0.0
    """From one onset to the next."""
    max_per_hour: PositiveInt | None = None


class DispenserWire(OutputWire):
    """Gives one reward for each pulse."""

    pulse_s: PositiveFloat = 0.05
    min_interval_s: NonNegativeFloat = 0.25
    max_per_hour: PositiveInt | None = 600

    @model_validator(mode="after")
    def _pulse_fits(self) -> Self:
        if self.max_on_s is not None and self.pulse_s > self.max_on_s:
            raise ValueError("pulse_s is longer than max_on_s. Shorten one or raise the other.")
        return self


class AnalogWire(Wire):
    """A voltage that is sampled and stored."""

    rate_hz: PositiveFloat = 1000.0


class TreadmillWire(AnalogWire):
    """An MAE3 analog absolute encoder."""

    cm_per_turn: PositiveFloat
    min_v: float = 0.0
    max_v: float = 5.0
    reverse: bool = False


WIRES: dict[str, type[Wire]] = {
    "input": InputWire,
    "output": OutputWire,
    "dispenser": DispenserWire,
    "analog": AnalogWire,
    "treadmill": TreadmillWire,
}
