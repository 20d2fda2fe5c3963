"""Voltages on the card's sample clock, and counters."""

from collections.abc import Mapping
from time import perf_counter_ns

import numpy as np
from nidaqmx.constants import AcquisitionType, AngleUnits, Edge, EncoderType, TerminalConfiguration
from nidaqmx.errors import DaqError
from nidaqmx.stream_readers import AnalogMultiChannelReader

from rigloop.configs.wiring import AnalogWire, CounterWire
from rigloop.core.errors import DeviceError
from rigloop.core.time import SECOND, ns
from rigloop.drivers.board import Reading, Samples
from rigloop.drivers.clocks import SampleClock
from rigloop.drivers.losses import lost_samples
from rigloop.drivers.nidaq.card import OVERFLOWS, Card

BUFFER_S = 10
COUNTER_WRAP = 1 << 24
"""Counters have 24 or 32 bits, and steps taken modulo the smaller are right for both."""


class Voltages:
    """A card runs one analog task at a time, so this one has every channel."""

    def __init__(
        self, card: Card, pins: Mapping[str, str], rate_hz: float, range_v: float, terminal: str
    ) -> None:
        self._card, self._ports = card, list(pins)
        self._task = task = card.task()
        task.ai_channels.add_ai_voltage_chan(
            ",".join(map(card.path, pins.values())),
            terminal_config=TerminalConfiguration[terminal.upper()],
            min_val=-range_v,
            max_val=range_v,
        )
        task.timing.cfg_samp_clk_timing(
            rate_hz,
            sample_mode=AcquisitionType.CONTINUOUS,
            samps_per_chan=max(round(BUFFER_S * rate_hz), 1000),
        )
        self._rate_hz = float(task.timing.samp_clk_rate)  # the card rounds it
        self._reader = AnalogMultiChannelReader(task.in_stream)
        self._lost = lost_samples(card.device, "Close other programs, or lower rate_hz.")
        self._start()

    def collect(self, readings: list[Reading]) -> None:
        try:
            self._read(readings)
        except DaqError as error:
            if error.error_code not in OVERFLOWS:
                raise
            self._task.stop()
            last_ns = self._heard_ns
            self._start()
            self._lost.add(max(1, round((self._heard_ns - last_ns) * self._rate_hz / SECOND)))
        self._lost.tell(perf_counter_ns(), readings)

    def _start(self) -> None:
        self._task.start()
        self._clock = SampleClock(self._rate_hz)
        self._heard_ns = perf_counter_ns()

    def _read(self, readings: list[Reading]) -> None:
        asked_ns = perf_counter_ns()
        if count := self._task.in_stream.avail_samp_per_chan:
            self._heard_ns = perf_counter_ns()
            volts = np.empty((len(self._ports), count))
            self._reader.read_many_sample(volts, count, timeout=1.0)
            times_ns, missing = self._clock.stamp(count, self._heard_ns)
            self._lost.add(missing)
            for port, its_volts in zip(self._ports, volts, strict=True):
                readings.append(Samples(port, its_volts, times_ns))
        elif asked_ns - self._heard_ns > ns(1 + 2 / self._rate_hz):
            raise DeviceError(f"{self._card} stopped sampling. Check its cable and its power.")


class Counter:
    """The card counts every step. Its total is read by the PC, and stamped then."""

    def __init__(self, card: Card, port: str, pin: str, wire: AnalogWire) -> None:
        self._port = port
        self._interval_ns = ns(1 / wire.rate_hz)
        self._due_ns = self._total = 0
        self._task = card.task()
        channels = self._task.ci_channels
        if isinstance(wire, CounterWire):
            channels.add_ci_count_edges_chan(card.path(pin), edge=Edge[wire.edge.upper()])
        else:
            channels.add_ci_ang_encoder_chan(
                card.path(pin), decoding_type=EncoderType.X_4, units=AngleUnits.TICKS
            )
        self._task.start()

    def collect(self, readings: list[Reading]) -> None:
        if (now_ns := perf_counter_ns()) >= self._due_ns:
            self._due_ns = max(self._due_ns + self._interval_ns, now_ns)
            step = round(self._task.read(timeout=1.0)) - self._total
            self._total += (step + COUNTER_WRAP // 2) % COUNTER_WRAP - COUNTER_WRAP // 2
            times_ns = np.array([perf_counter_ns()], dtype=np.int64)
            readings.append(Samples(self._port, np.array([self._total]), times_ns))
