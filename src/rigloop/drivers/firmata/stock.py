"""What is said to StandardFirmata, and what its messages mean. No I/O."""

from rigloop.core.errors import BadInput
from rigloop.drivers.board import Edge, Reading
from rigloop.drivers.firmata import protocol
from rigloop.drivers.firmata.analog import AnalogChannel
from rigloop.drivers.firmata.pins import Pins
from rigloop.drivers.firmata.protocol import ANALOG, DIGITAL_PORT


class StockFirmware:
    """It has no clock, so whatever it reports is stamped as it arrives."""

    def __init__(self, pins: Pins, version: tuple[int, int], volts_per_code: float) -> None:
        self.pins = pins
        self.analog = {
            channel: AnalogChannel(port, volts_per_code, pins.interval_ms)
            for channel, port in pins.analog.items()
        }
        self._has_pull_up_mode = version >= (2, 5)
        self._pin_of = {port: pin for pin, (port, _) in pins.outputs.items()}
        self._written = pins.idle_bits()
        self._watched: dict[int, list[tuple[int, str]]] = {bank: [] for bank in pins.input_banks}
        self._seen = dict.fromkeys(pins.input_banks, 0)
        for pin, (port, wire) in pins.inputs.items():
            bank, bit = pin // 8, 1 << pin % 8
            self._watched[bank].append((bit, port))
            self._seen[bank] |= bit * wire.is_high(False)
        self._edge_ns = 0
        self.unheard_banks = set(pins.input_banks)

    def check_wiring(self) -> None:
        for port, wire in self.pins.outputs.values():
            if wire.active == "low":
                raise BadInput(
                    f"ports.{port} is active-low, and StandardFirmata drives every pin low as it "
                    "starts, which turns it on. Upload rigloop's firmware (firmware/rigloop)."
                )

    def set_up_outputs(self) -> bytes:
        modes = [(protocol.PIN_MODE, pin, protocol.MODE_OUTPUT) for pin in self.pins.outputs]
        return b"".join(map(bytes, modes)) + self._write_banks()

    def set_up_inputs(self, channels: bytes) -> bytes:
        """`channels` is the board's analog map."""
        said = bytearray()
        for pin, (_, wire) in self.pins.inputs.items():
            mode = protocol.MODE_INPUT
            if wire.pulled_up and self._has_pull_up_mode:
                mode = protocol.MODE_PULL_UP
            elif wire.pulled_up:
                # Before 2.5, a 1 written to an input is its pull-up, and every write must keep it.
                self._written[pin // 8] = self._written.get(pin // 8, 0) | 1 << pin % 8
            said += bytes([protocol.PIN_MODE, pin, mode])
        if not self._has_pull_up_mode:
            said += self._write_banks()
        if self.analog:
            interval = protocol.septets(self.pins.interval_ms, 2)
            said += protocol.sysex(protocol.SAMPLING_INTERVAL, interval)
        for channel in self.analog:
            if channel in channels:
                said += bytes([protocol.PIN_MODE, channels.index(channel), protocol.MODE_ANALOG])
        return bytes(said)

    def report(self, on: bool) -> bytes:
        commands = [protocol.REPORT_PORT | bank for bank in self._watched]
        commands += [protocol.REPORT_ANALOG | channel for channel in self.analog]
        return b"".join(bytes([command, on]) for command in commands)

    def levels(self) -> dict[str, bool]:
        return {
            port: bool(self._seen[bank] & bit)
            for bank, watched in self._watched.items()
            for bit, port in watched
        }

    def write(self, port: str, high: bool, for_ns: int | None) -> bytes:
        pin = self._pin_of[port]
        bank, bit = pin >> 3, 1 << (pin & 7)
        bits = self._written[bank] = self._written[bank] & ~bit | bit * high
        return protocol.write_port(bank, bits)

    def hear(self, message: bytes, arrived_ns: int, readings: list[Reading]) -> None:
        kind, index = message[0] & 0xF0, message[0] & 0x0F
        if kind == DIGITAL_PORT:
            self._hear_bank(index, message[1] | message[2] << 7, arrived_ns, readings)
        elif kind == ANALOG and (channel := self.analog.get(index)):
            channel.codes.append(message[1] | message[2] << 7)
            channel.times_ns.append(arrived_ns)

    def hand_over(self, now_ns: int, readings: list[Reading]) -> None:
        """Append what can wait a little: blocks of samples, and warnings."""
        for channel in self.analog.values():
            channel.hand_over(now_ns, readings)
            channel.count_shortfall(now_ns)

    def _hear_bank(self, bank: int, bits: int, time_ns: int, readings: list[Reading]) -> None:
        if bank in self._seen:
            changed, self._seen[bank] = bits ^ self._seen[bank], bits
            time_ns = self._edge_ns = max(time_ns, self._edge_ns)
            for bit, port in self._watched[bank]:
                if changed & bit:
                    readings.append(Edge(port, bits & bit != 0, time_ns))
            self.unheard_banks.discard(bank)

    def _write_banks(self) -> bytes:
        return b"".join(protocol.write_port(*each) for each in self._written.items())
