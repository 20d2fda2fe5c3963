"""What a task sees of the rig. Declare a port as an annotated field: `poke: DigitalIn`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan
from typing import ClassVar, Generic, NoReturn, Self, TypeVar, cast

from rigloop.core.errors import TaskError
from rigloop.core.events import Event
from rigloop.core.outputs import DispenserLine, Outputs
from rigloop.core.rules import Change, Threshold, span_ns
from rigloop.core.time import SECOND, seconds


class Port:
    kinds: ClassVar[tuple[str, ...]]
    """The kinds in a rig file that can stand behind it. The first is taken where none is given."""

    def __init__(self, name: str, outputs: Outputs) -> None:
        self.name = name
        self._timeline = outputs.timeline

    @classmethod
    def group(cls, size: int) -> "Group[Self]":
        """Declare several alike: `holes = DigitalIn.group(5)`."""
        return cast("Group[Self]", GroupOf(cls, size))

    def sense(self, event: Event) -> object:
        """Take in a fed event, and return what happened, as a `Change` names it."""
        return None

    def __repr__(self) -> str:
        return f"the port '{self.name}'"

    def __bool__(self) -> NoReturn:
        raise TaskError(f"A port is neither true nor false. Did you mean self.{self.name}.is_on?")


class DigitalIn(Port):
    """A beam, a lick sensor, a lever."""

    kinds = ("input",)

    def __init__(self, name: str, outputs: Outputs) -> None:
        super().__init__(name, outputs)
        self.is_on = False
        self.onset = Change(frozenset({(name, True)}))
        self.offset = Change(frozenset({(name, False)}))
        self.last_edge = -1
        self.changed_s = nan
        """When it really last changed, which can be before `now_s`. Measure with this."""

    def sense(self, event: Event) -> bool:
        self.is_on = bool(event.value)
        self.last_edge = event.number or 0
        self.changed_s = seconds(event.happened_ns)
        return self.is_on


class DigitalOut(Port):
    """A light, a buzzer, a TTL line. It is on while it is held, switched on or pulsed."""

    kinds: ClassVar[tuple[str, ...]] = ("output", "shock", "puff")

    def __init__(self, name: str, outputs: Outputs) -> None:
        super().__init__(name, outputs)
        self._line = outputs.lines[name]

    def hold(self) -> None:
        """On for as long as this state lasts."""
        self._line.hold()

    def pulse(self, length_s: float, delay_s: float = 0) -> None:
        """On for `length_s`, starting `delay_s` from now, whatever the state does meanwhile."""
        self._line.pulse(span_ns(length_s, "pulse()", zero=False), span_ns(delay_s, "delay_s"))

    def on(self) -> None:
        """On until `off` or the session's end."""
        self._line.latch(True)

    def off(self) -> None:
        """Off now, whatever kept it on. Pulses that are still to come are called off too."""
        self._line.latch(False)

    @property
    def is_on(self) -> bool:
        return self._line.is_on


class Aversive(DigitalOut):
    """A shock or an air puff. It runs only on a rig that limits it."""

    kinds: ClassVar[tuple[str, ...]] = ("shock", "puff")


class Dispenser(Port):
    """A pellet dispenser, or a valve that gives its usual volume."""

    kinds: ClassVar[tuple[str, ...]] = ("dispenser", "valve")

    def __init__(self, name: str, outputs: Outputs) -> None:
        super().__init__(name, outputs)
        self._line = cast(DispenserLine, outputs.lines[name])

    def deliver(self) -> None:
        self._line.deliver("earned")


class Valve(Dispenser):
    """A calibrated water valve."""

    kinds = ("valve",)

    def deliver(self, volume_ul: float | None = None) -> None:
        self._line.deliver("earned", None if volume_ul is None else float(volume_ul))


class Signal(Port):
    """A number from a live analysis: `speed`, `position`, `pc1`, `cell12`."""

    kinds = ("signal",)

    def __init__(self, name: str, outputs: Outputs) -> None:
        super().__init__(name, outputs)
        self.updates = Change(frozenset({(name, "value")}))
        self._value = nan
        self._stale_ns = 0

    @property
    def value(self) -> float:
        """The latest value, or NaN if there is none or it has gone stale."""
        return self._value if self._timeline.now_ns <= self._stale_ns else nan

    def above(self, level: float) -> Threshold:
        return Threshold(self.name, lambda: bool(self.value > level))

    def below(self, level: float) -> Threshold:
        return Threshold(self.name, lambda: bool(self.value < level))

    def freeze(self) -> None:
        """For a PCA score: keep the basis as it is from now on."""
        self._timeline.emit("request", self.name, "freeze")

    def sense(self, event: Event) -> str:
        self._value = nan if event.value is None else float(event.value)
        # Counted from acquisition, so that an analysis that lags cannot drive the task.
        self._stale_ns = event.happened_ns + (event.for_ns or SECOND // 2)
        return "value"


P_co = TypeVar("P_co", bound=Port, covariant=True)


@dataclass(frozen=True)
class GroupOf:
    """A group as a task declares it."""

    port_type: type[Port]
    size: int

    def names(self, name: str) -> list[str]:
        return [f"{name}[{index}]" for index in range(self.size)]


class Group(Generic[P_co]):
    """Ports of one kind, numbered from 0. A group of inputs has edges of its own."""

    def __init__(self, ports: Sequence[P_co]) -> None:
        self._ports = ports

    def __getitem__(self, index: int) -> P_co:
        return self._ports[index]

    def __len__(self) -> int:
        return len(self._ports)

    def __iter__(self) -> Iterator[P_co]:
        return iter(self._ports)

    @property
    def onset(self: "Group[DigitalIn]") -> Change:
        """The onset of any of them. `last` says which."""
        return Change(frozenset((port.name, True) for port in self))

    @property
    def offset(self: "Group[DigitalIn]") -> Change:
        return Change(frozenset((port.name, False) for port in self))

    @property
    def last(self: "Group[DigitalIn]") -> int | None:
        """The index of the input that changed last."""
        edge, index = max((port.last_edge, index) for index, port in enumerate(self))
        return index if edge >= 0 else None

    @property
    def changed_s(self: "Group[DigitalIn]") -> float:
        """When the input that changed last really did."""
        return self[self.last or 0].changed_s
