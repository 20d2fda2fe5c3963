"""A rig file's wires, as an Arduino's pin numbers."""

import re
from collections.abc import Mapping

from rigloop.configs.wiring import AnalogWire, AversiveWire, InputWire, OutputWire, RewardWire, Wire
from rigloop.core.errors import BadInput
from rigloop.drivers.board import counts_steps, refuse_shared_pins, shared_rate_hz
from rigloop.drivers.firmata import protocol

LED_PIN = 13


class Pins:
    """Each table is keyed by pin number, or for `analog` by channel. Eight pins make a bank."""

    def __init__(self, wires: Mapping[str, Wire]) -> None:
        self.inputs: dict[int, tuple[str, InputWire]] = {}
        self.outputs: dict[int, tuple[str, OutputWire]] = {}
        self.analog: dict[int, str] = {}
        used = {}
        for port, wire in wires.items():
            if counts_steps(wire):
                raise BadInput(f"ports.{port}: Firmata has no counters. Wire it to an NI card.")
            if isinstance(wire, AnalogWire):
                channel = _analog_channel(port, wire)
                self.analog[channel], used[port] = port, f"A{channel}"
                continue
            pin = _digital_pin(port, wire)
            used[port] = str(pin)
            if isinstance(wire, InputWire):
                self.inputs[pin] = port, wire
            elif isinstance(wire, OutputWire):
                self.outputs[pin] = port, wire
        refuse_shared_pins(used)
        self.input_banks = sorted({pin // 8 for pin in self.inputs})
        self.interval_ms = _interval_ms(shared_rate_hz(wires)) if self.analog else 0

    def idle_bits(self) -> dict[int, int]:
        """For each bank that has outputs, their idle levels."""
        banks: dict[int, int] = {}
        for pin, (_, wire) in self.outputs.items():
            banks[pin // 8] = banks.get(pin // 8, 0) | wire.is_high(False) << pin % 8
        return banks

    def check_against(self, modes: list[dict[int, int]], channels: bytes) -> None:
        """Refuse pins that the board says it lacks. Either reply is empty if it gave none."""
        for mode, wired in (
            (protocol.MODE_INPUT, self.inputs),
            (protocol.MODE_OUTPUT, self.outputs),
        ):
            able = [pin for pin, its in enumerate(modes) if mode in its]
            for pin, (port, _) in wired.items():
                if able and pin not in able:
                    raise BadInput(
                        f"ports.{port}: this board cannot use pin {pin}. "
                        f"Choose a pin from {able[0]} to {able[-1]}."
                    )
        for channel, port in self.analog.items() if channels else ():
            if channel not in channels:
                there = ", ".join(f"A{each}" for each in channels if each != protocol.NONE)
                raise BadInput(f"ports.{port}: this board has no A{channel}. Choose from: {there}.")
            pin = channels.index(channel)
            if other := self.inputs.get(pin) or self.outputs.get(pin):
                refuse_shared_pins({port: str(pin), other[0]: str(pin)})


def _digital_pin(port: str, wire: Wire) -> int:
    match = re.fullmatch(r"[Dd]?([0-9]{1,3})", str(wire.pin))
    if not match or int(match[1]) > 127:
        raise BadInput(
            f"ports.{port}: pin {wire.pin!r} is not a digital pin's number. "
            "Write it as pin = 8; A0 is 14 on an Uno, and 54 on a Mega."
        )
    if int(match[1]) == LED_PIN and isinstance(wire, RewardWire | AversiveWire):
        raise BadInput(
            f"ports.{port}: an Arduino blinks pin 13 as it starts, which would set it off. "
            "Use another pin."
        )
    return int(match[1])


def _analog_channel(port: str, wire: Wire) -> int:
    if match := re.fullmatch(r"[Aa]([0-9]|1[0-5])", str(wire.pin)):
        return int(match[1])
    raise BadInput(f'ports.{port}: pin {wire.pin!r} is not analog. Write one of "A0" to "A15".')


def _interval_ms(rate_hz: float) -> int:
    interval_ms = round(min(max(1000 / rate_hz, 1), 10_000))
    if abs(interval_ms * rate_hz - 1000) > 10:
        raise BadInput(
            f"Firmata samples at whole milliseconds, so not at rate_hz = {rate_hz:g}. "
            f"The nearest is {1000 / interval_ms:.4g}."
        )
    return interval_ms
