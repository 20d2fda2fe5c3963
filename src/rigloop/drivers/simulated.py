"""The twin of every board."""

from collections.abc import Mapping, Sequence

from rigloop.configs.schema import Schema
from rigloop.configs.wiring import DigitalWire, InputWire, OutputWire, Wire
from rigloop.core.errors import DeviceError
from rigloop.drivers.board import Board, Edge, Reading


class SimulatedBoard(Board):
    """Pins in memory. A rehearsal drives its inputs, so `read` never waits."""

    Settings = Schema
    protects_outputs = True

    def __init__(self, name: str, settings: object, wires: Mapping[str, Wire]) -> None:
        super().__init__(name, settings, wires)
        self.levels = self._idle(DigitalWire)
        """Whether each digital port is high."""
        self.plugged_in = True
        self._readings: list[Reading] = []

    def _idle(self, kind: type[DigitalWire]) -> dict[str, bool]:
        wires = self.wires.items()
        return {port: wire.is_high(False) for port, wire in wires if isinstance(wire, kind)}

    def open(self) -> dict[str, bool]:
        return {port: self.levels[port] for port in self._idle(InputWire)}

    def drive(self, reading: Reading) -> None:
        if isinstance(reading, Edge):
            self.levels[reading.port] = reading.high
        self._readings.append(reading)

    def read(self) -> Sequence[Reading]:
        self._check_cable()
        readings, self._readings = self._readings, []
        return readings

    def write(self, port: str, high: bool, for_ns: int | None = None) -> None:
        self._check_cable()
        self.levels[port] = high

    def close(self) -> None:
        self.levels |= self._idle(OutputWire)

    def make_safe(self, handle: int | None) -> None:
        self.close()

    def _check_cable(self) -> None:
        if not self.plugged_in:
            self._readings.clear()
            raise DeviceError(f"The simulated device '{self.name}' was unplugged.")
